#pragma once

#include <vector>

#include "probes/arch/thread.h"
#include "probes/base/memory_map.h"

namespace utracefs::probes {

/// The bytes that the thread may still push; 0 on a stack whose end cannot be told.
std::uint64_t stack_room(pid_t tid, const std::vector<MapEntry>& map, const ThreadState& state);

}  // namespace utracefs::probes
