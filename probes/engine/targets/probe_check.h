#pragma once

#include "probes/engine/targets/target_set.h"

/// What the present targets say about a probe that is not yet registered.
namespace utracefs::probes {

/// Turns an address into a place in a file, and `_text+OFFSET` likewise.
Result<Place> find_place(const Location& location, const TargetSet& targets,
                         const GlobalSymbols& symbols);

/// The files that `place` leads into, and that have not been analysed.
std::set<std::shared_ptr<Binary>> unanalysed_files(const Place& place, const TargetSet& targets);

/// Whether the probe could be armed wherever it leads. Those files must have been analysed.
Result<void> check_probe(const Registration& probe, const TargetSet& targets);

bool is_mid_function(const Place& place, const TargetSet& targets);

}  // namespace utracefs::probes
