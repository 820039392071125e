#pragma once

#include "probes/arch/agent.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// If the system call in `frame` can make memory unreadable, ends direct loads from that memory.
void before_memory_call(const HitFrame& frame);

}  // namespace utracefs::agent

#pragma GCC visibility pop
