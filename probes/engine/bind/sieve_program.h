#pragma once

#include <vector>

#include "probes/abi/layout.h"
#include "probes/abi/sieve.h"
#include "probes/engine/drain/hit_sources.h"
#include "probes/sieve.h"

/// Turns a Sieve into what the agent runs.
namespace utracefs::probes {

inline constexpr std::size_t kMaxSieveSteps = 256;

/// Whose hits a sieve gets.
struct SieveSetting {
  const agent::ProbeRecord& record;
  const DataLayout& layout;
  std::uint64_t serial;
  std::uint64_t tick_rate;  ///< See StampClock::tick_rate.
};

/// Empty if the sieve is past a limit, or reads what the probe's hits do not have.
std::vector<agent::SieveStep> compile_sieve(const Sieve& sieve, const SieveSetting& setting);

}  // namespace utracefs::probes
