#pragma once

#include "probes/agent/thread.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// If the system call in `frame` starts a task or moves a thread pointer, prepares for that.
CallAction before_task_call(Hook hook, HitFrame& frame);

}  // namespace utracefs::agent

#pragma GCC visibility pop
