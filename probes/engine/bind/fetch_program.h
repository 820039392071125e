#pragma once

#include <functional>

#include "probes/engine/bind/probe.h"

/// Turns FetchArgs into what the agent runs.
namespace utracefs::probes {

/// Checks a probe's arguments against the limits, and says what its hits will look like.
Result<DataLayout> lay_out(const HitSpec& spec);

/// What follows a ProbeRecord in its slot.
struct FetchProgram {
  std::vector<std::uint8_t> bytes;
  std::uint32_t saved_count = 0;
  bool saves_only_stamp = false;
  bool complex = false;
  bool quick = true;  ///< Whether a quick handler has all that it reads.
};

/// Gives the number by which records know the file of the module at a position.
using FileNumberOf = std::function<std::uint32_t(std::uint32_t module)>;

Result<FetchProgram> compile_fetches(const HitSpec& spec, ProgramAddress site,
                                     const Program& program, const FileNumberOf& file_of);

}  // namespace utracefs::probes
