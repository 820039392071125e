#pragma once

#include <string>

#include "probes/abi/notes.h"
#include "probes/base/result.h"

namespace utracefs::cli {

/// Refuses a program into which the loader would not preload the agent, so that it does not run
/// untraced in silence. `name` is searched for in PATH, and a script is judged by its interpreter.
/// What cannot be found or read is left for exec to judge.
/// The note has an obstacle if a limit leaves the agent too little room.
Result<agent::Note> check_traceable(const std::string& name);

}  // namespace utracefs::cli
