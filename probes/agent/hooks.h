#pragma once

#include "probes/abi/hook.h"
#include "probes/arch/agent.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Takes note of what the program is about to do. It runs outside any Section.
CallAction run_hook(Hook hook, HitFrame& frame);

}  // namespace utracefs::agent

#pragma GCC visibility pop
