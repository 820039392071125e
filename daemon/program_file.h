#pragma once

#include <sys/types.h>

#include <string>

#include "probes/abi/notes.h"
#include "probes/base/result.h"

namespace utracefs::cli {

struct Traceable {
  agent::Note note = {};    ///< It has an obstacle if a limit leaves the agent too little room.
  bool is_kernels = false;  ///< This process has become a target of the kernel's uprobes.
};

/// Refuses a program into which the loader would not preload the agent, so that it does not run
/// untraced in silence. `name` is searched for in PATH, and a script is judged by its interpreter.
/// What cannot be found or read is left for exec to judge.
/// A Go, static or musl program is first offered to the mount at `directory`, for its `--kernel`.
Result<Traceable> check_traceable(const std::string& name, const std::string& directory);

/// Whether the process runs a program that is static, or has another C library.
bool has_no_glibc(pid_t pid);

}  // namespace utracefs::cli
