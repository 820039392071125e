#pragma once

#include <optional>

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Withdraws from direct loads whatever the program's next system call may take away, and makes
/// that call. Empty if it is not a call that handles memory.
std::optional<CallAction> before_memory_call(HitFrame& frame);

/// For a writable mapping of the agent's own.
void unmap_own_memory(Span range);

}  // namespace utracefs::agent

#pragma GCC visibility pop
