#pragma once

#include <sys/types.h>

#include "probes/base/remote_memory.h"
#include "probes/ptrace/sleep.h"
#include "probes/ptrace/tracee.h"

/// A ptrace stop wakes a sleeping thread as a signal does. Most system calls then start again by
/// themselves; these functions deal with those that fail with EINTR.
namespace utracefs::probes {

bool fails_when_stopped(const SystemCall& call);
/// A thread too. Such a call may sleep until the child has run another program.
bool creates_a_process(const SystemCall& call);

/// The sleep of a thread that a stop has not woken, if it may be left in it.
std::optional<Sleep> sleep_despite_stop(pid_t tid, const RemoteMemory& memory);

/// Whether hide_interruption needs to know how long a thread has slept in `call`.
bool has_relative_timeout(const SystemCall& call);

/// Whether the thread waits for a FUSE server, which a stop would ask to give the request up.
bool waits_for_fuse(pid_t tid);
/// Whether that request is a read of a trace's pipe. A daemon gives that up at once and loses
/// nothing, so the thread can be stopped, and then read again.
bool reads_a_trace(pid_t tid, const SystemCall& call);

/// Makes a call that the stop failed with EINTR start again, with what is left of its time-out.
/// It still fails if a signal handler runs. Under a seccomp filter, a sleep starts again too.
void hide_interruption(const Tracee& tracee, const RemoteMemory& memory, const SleepTime& slept);

}  // namespace utracefs::probes
