#pragma once

#include "probes/abi/layout.h"
#include "probes/engine/modules/resolve.h"

/// Turns FetchArgs into what the agent runs.
namespace utracefs::probes {

/// Checks a probe's arguments against the limits, and says what its hits will look like.
Result<DataLayout> lay_out(const ProbeSpec& spec);

/// What follows a ProbeRecord in its slot, with the addresses of one target filled in.
struct FetchProgram {
  std::vector<std::uint8_t> bytes;
  std::uint32_t saved_count = 0;
  bool complex = false;
  bool quick = true;  ///< Whether a quick handler has all that it reads.
};

Result<FetchProgram> compile_fetches(const ProbeSpec& spec, Spot spot, const ModuleList& modules);

}  // namespace utracefs::probes
