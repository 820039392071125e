#pragma once

#include "fs/define/definer.h"
#include "fs/tree/request.h"

namespace utracefs::fs {

/// Defines a probe on each function that matches the pattern, and notes those that it has to skip.
/// Fails if it defines none, or is cancelled. For `to_arm`, see Definer::define.
Job<Result<void>> define_pattern(Request& request, probes::Engine& engine, Definer& definer,
                                 const ProbeRequest& pattern, Model::Events& to_arm);

}  // namespace utracefs::fs
