#pragma once

#include <sys/types.h>

#include <string>

#include "probes/base/result.h"

/// How a Go, static or musl program comes under a mount that has `--kernel`.
namespace utracefs::cli {

/// Whether the kernel's uprobes have taken the process, which is about to run `path` if that is not
/// empty. If not, the mount has no `--kernel`, or the program is one for the agent.
Result<bool> join_by_kernel(const std::string& directory, pid_t pid, const std::string& path = {});
/// Whether they had it.
bool leave_kernel(const std::string& directory, pid_t pid);

/// Whether the file's first page has the note of Go's linker.
bool looks_like_go(const char* path);

}  // namespace utracefs::cli
