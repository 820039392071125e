#pragma once

#include <string>

#include "daemon/words.h"

namespace utracefs::cli {

/// Replaces this process with the program, traced by the mount. On failure, it reports why and
/// returns the exit status.
int run(const std::string& directory, const Words& program);

}  // namespace utracefs::cli
