#pragma once

#include <optional>
#include <vector>

#include "probes/kernel/binary.h"
#include "probes/kernel/event.h"

namespace utracefs::probes::kernel {

/// How one probe goes into one binary, as the kernel's uprobes.
struct UprobePlan {
  struct Site {
    ImageAddress address;
    std::uint64_t file_offset = 0;
    std::string arguments;  ///< As from arguments_text().
  };

  ImageAddress address;  ///< What its hits report.
  Event::Return returns = Event::Return::kNone;
  std::vector<Site> sites;

  /// The mechanism, for `utracefs/list`.
  std::string_view kind() const;
};

/// Where the location is in the binary. Nothing if it is in another module.
Result<std::optional<ImageAddress>> locate(const Binary& binary, const Location& location);

/// Refuses whatever could harm a process that has the binary.
///
/// The kernel's return probe replaces a return address. That kills Go when a stack moves, and C++
/// when it throws, so a return is probed at the function's own return instructions where it can be.
Result<UprobePlan> plan_uprobe(const Binary& binary, ImageAddress address, const ProbeSpec& spec);

}  // namespace utracefs::probes::kernel
