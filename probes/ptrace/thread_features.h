#pragma once

#include <sys/types.h>

#include "probes/arch/thread.h"
#include "probes/base/remote_memory.h"

/// What a stopped thread may have asked of the kernel that a detour would run into.
namespace utracefs::probes {

/// Whether it is inside a restartable sequence, which a detour would not abort.
bool is_in_restartable_sequence(pid_t tid, const RemoteMemory& memory, const ThreadState& state);

/// The same without the kernel's help, which is new in Linux 5.13. It looks for the thread's rseq
/// area around the thread pointer, where thread-local variables are.
bool seems_in_restartable_sequence(const RemoteMemory& memory, RemoteAddress thread_pointer,
                                   RemoteAddress ip);

/// Fails if the thread may not return, or make system calls, from code of ours.
Result<void> check_allows_foreign_code(pid_t tid);

}  // namespace utracefs::probes
