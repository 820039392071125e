#pragma once

#include <functional>

#include "fs/tree/node.h"

namespace utracefs::fs {

/// Starts the next step and returns true, or returns false, leaving `done` uncalled, at the end.
using Step = std::function<bool(const Done& done)>;

/// Runs steps one after another until one fails. Those that finish at once use no more stack.
void run_steps(Step step, Done done);

}  // namespace utracefs::fs
