#pragma once

#include "daemon/format/results.h"
#include "daemon/session/tracefs.h"

namespace utracefs::cli {

/// Gives each function its FunctionProfile::off_cpu, from the calls that utracefs/off_cpu has
/// added.
Result<void> split_times(const Tracefs& files, Profile& profile);

}  // namespace utracefs::cli
