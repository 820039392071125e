#pragma once

#include <sys/types.h>

#include <optional>

#include "probes/arch/thread.h"
#include "probes/base/remote_memory.h"
#include "probes/ptrace/sleep.h"
#include "probes/ptrace/tracee.h"

/// A stop cuts a blocked Transfer short. These functions have the thread finish it, in the agent's
/// TransferCode, so that the program gets the result that it would have got.
namespace utracefs::probes {

/// Whether that will work for a thread that sleeps in a transfer, should it be stopped.
bool can_finish_transfer(pid_t tid, const RemoteMemory& memory, const Sleep& sleep);

/// The code that a thread is finishing a transfer in, if `ip` is where that call returns to.
std::optional<TransferCode> transfer_code_around(RemoteAddress ip, const RemoteMemory& memory);

/// Sets a thread that has just stopped to finish its transfer, if it was in one. It does so even if
/// its tracer dies. Without the agent, it does so on a detour.
///
/// Where this gives some code, call enter_transfer last of all before the thread goes on.
std::optional<TransferCode> finish_cut_transfer(Tracee& tracee, const RemoteMemory& memory);

/// Runs the thread into its new system call, so that a signal will end that as it would the old.
void enter_transfer(Tracee& tracee, TransferCode code);

}  // namespace utracefs::probes
