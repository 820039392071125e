#pragma once

#include <string>

#include "probes/base/unique_fd.h"

namespace utracefs::probes {

/// Opens `path` for reading, if it is a regular file. For names that a target chooses: merely
/// opening a device or a FIFO has effects.
UniqueFd open_if_regular(const std::string& path);

}  // namespace utracefs::probes
