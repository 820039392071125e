#pragma once

#include "probes/abi/step.h"
#include "probes/agent/memory.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Room for a formula, and for a second one above its result.
using StepStack = std::uint64_t[kMaxStepStack + 1];

/// Runs the steps, which the engine has made. Returns false if a load faults.
bool run_steps(const Step* steps, std::uint64_t count, const HitFrame& frame,
               const std::uint64_t* saved, const Memory& memory, StepStack& stack);

}  // namespace utracefs::agent

#pragma GCC visibility pop
