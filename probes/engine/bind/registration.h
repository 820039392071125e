#pragma once

#include <memory>

#include "probes/elf/image.h"
#include "probes/probe.h"

namespace utracefs::probes {

/// What an AddressLocation stands for.
struct ImageLocation {
  std::shared_ptr<const Image> image;
  ImageAddress address;
};

/// A Location that means the same whichever targets there are.
using Place = std::variant<SymbolLocation, ImageLocation, FileLocation>;

/// The form of a probe's data, against which each hit is checked.
struct DataLayout {
  std::uint32_t fixed_size = 0;
  std::vector<std::uint16_t> strings;  ///< Where the words that locate strings are.
};

/// A probe that the engine has accepted. The drain reads only `spec` and `layout`.
struct Registration {
  ProbeId id{};
  ProbeSpec spec;
  Place place;
  DataLayout layout;

  bool enabled = false;
  bool capture_stack = false;
  std::uint32_t enablers = 0;  ///< Calls of Engine::enable that wait to hear of refusals.
  bool refusal_reported = false;
  std::uint64_t former_misses = 0;  ///< Counted at sites that it no longer has.
};

}  // namespace utracefs::probes
