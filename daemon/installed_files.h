#pragma once

#include <string>

#include "probes/base/result.h"

/// The files that belong to this executable, wherever they have all been installed or moved to.
namespace utracefs::cli {

Result<std::string> agent_path();
/// What launcher.cpp hands over to.
Result<std::string> full_program_path();

}  // namespace utracefs::cli
