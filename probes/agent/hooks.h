#pragma once

#include "probes/agent/protocol.h"
#include "probes/x86_64/hit_frame.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Takes note of what the program is about to do. It runs outside any Section.
void run_hook(Hook hook, const HitFrame& frame);

}  // namespace utracefs::agent

#pragma GCC visibility pop
