#pragma once

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Carries tracing across an exec, or names the program that will run untraced. The arguments are
/// those of execveat; for execve, `directory` is AT_FDCWD and `flags` is 0.
///
/// It may make the exec itself. If it returns, nothing has changed, and the program's own call must
/// follow. It may run in a vfork child, takes about 2 KiB of stack, and distrusts its pointers.
void before_exec(int directory, const char* path, char* const* argv, char* const* envp, int flags);

}  // namespace utracefs::agent

#pragma GCC visibility pop
