#pragma once

#include <string>

#include "probes/base/result.h"

namespace utracefs::cli {

/// The agent that belongs to this executable, wherever the two have been installed or moved to.
Result<std::string> agent_path();

}  // namespace utracefs::cli
