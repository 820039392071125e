#pragma once

#include <optional>
#include <vector>

#include "probes/abi/hook.h"
#include "probes/elf/image.h"

namespace utracefs::probes {

/// An instruction that makes, or may make, a system call that the agent must see, or that does
/// what one would.
struct WatchedCall {
  ImageAddress address;
  std::optional<std::uint64_t> number;  ///< Empty unless it is the same on every way there.
  agent::Hazards hazards = agent::kEveryHazard;
};

/// In address order. It reads all of the file's code, but decodes only the functions that hold the
/// bytes of a system call, and keeps nothing.
std::vector<WatchedCall> find_watched_calls(const Image& image);

}  // namespace utracefs::probes
