#pragma once

#include "probes/agent/thread.h"

#pragma GCC visibility push(hidden)

/// The system calls by which a program forbids itself other system calls, or the TSC.
namespace utracefs::agent {

/// `thread` is the caller's, or null.
void before_prctl(Thread* thread, const HitFrame& frame);
void before_seccomp(Thread* thread, const HitFrame& frame);

}  // namespace utracefs::agent

#pragma GCC visibility pop
