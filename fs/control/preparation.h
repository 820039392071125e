#pragma once

#include "fs/tree/request.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// Ends when the engine can look at `location` without analysing a binary on the strand.
Job<Result<void>> prepare(Request& request, probes::Engine& engine,
                          const probes::Location& location);

}  // namespace utracefs::fs
