#pragma once

#include "fs/tree/request.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// Ends when the engine can look at `location` without analysing a binary on the strand.
Job<Result<void>> prepare(Request& request, probes::Engine& engine,
                          const probes::Location& location);

/// See Engine::study. It shows its progress, and stops when the request is cancelled.
Job<Result<probes::ProbeSpec>> study(Request& request, probes::Engine& engine,
                                     probes::ProbeSpec spec);

}  // namespace utracefs::fs
