#pragma once

#include "probes/engine/targets/target_set.h"

/// What the present targets say about locations and probes. Nothing here changes a target.
namespace utracefs::probes {

/// Turns an address into one in a binary, and `_text+OFFSET` likewise.
Result<FixedLocation> fix_location(const Location& location, const TargetSet& targets,
                                   const GlobalSymbols& symbols);

/// The binaries that `location` leads into, and that have not been analysed.
std::set<std::shared_ptr<Binary>> unanalysed_binaries(const FixedLocation& location,
                                                      const TargetSet& targets);

/// Whether the probe could be armed wherever it leads. It notes in `probe` if that is anywhere.
Result<void> check_probe(Probe& probe, const TargetSet& targets);

/// Whether it means the start of one symbol, and so not the copies of that function.
bool is_bare_symbol(const FixedLocation& location);

bool is_mid_function(const FixedLocation& location, const TargetSet& targets);

/// The search of Engine::match_functions, for any thread.
std::function<Result<std::vector<FunctionMatch>>()> match_errand(const TargetSet& targets,
                                                                 const std::string& module_name,
                                                                 const std::string& pattern);

/// Adds a line for each site that the probe has, or would have, in each target.
void describe_sites(const Probe& probe, const TargetSet& targets, std::vector<SiteStatus>& lines);

/// See Engine::binaries.
std::vector<BinaryStatus> list_binaries(const TargetSet& targets);

}  // namespace utracefs::probes
