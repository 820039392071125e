#pragma once

#include <string>

#include "probes/base/result.h"

namespace utracefs::cli {

struct ProgramNeeds {
  bool address_sanitizer = false;
};

/// Refuses a program into which the loader would not preload the agent, so that it does not run
/// untraced in silence. `name` is searched for in PATH, and a script is judged by its interpreter.
/// What cannot be found or read is left for exec to judge.
Result<ProgramNeeds> check_traceable(const std::string& name);

}  // namespace utracefs::cli
