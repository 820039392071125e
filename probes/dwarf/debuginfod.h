#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "probes/base/unique_fd.h"
#include "probes/dwarf/progress.h"

namespace utracefs::probes::dwarf {

/// The debug file with this build id, from the servers in DEBUGINFOD_URLS or from their cache.
/// Fails with ENOSYS if none is named. `name` is for the reports of progress.
Result<UniqueFd> download_debug_file(std::span<const std::uint8_t> build_id, std::string_view name,
                                     const KeepGoing& keep_going);

}  // namespace utracefs::probes::dwarf
