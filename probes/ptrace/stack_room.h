#pragma once

#include <vector>

#include "probes/arch/thread.h"
#include "probes/base/memory_map.h"

namespace utracefs::probes {

/// Memory below the red zone that a thread's stack has to spare. Empty on a stack whose end cannot
/// be told, such as a coroutine's.
Range<RemoteAddress> stack_room(pid_t tid, const std::vector<MapEntry>& map, RemoteAddress sp,
                                RemoteAddress thread_pointer = {});

/// The same or, for a first thread that runs on some other stack, what its own can grow into.
Range<RemoteAddress> room_for_detour(pid_t tid, const std::vector<MapEntry>& map,
                                     const ThreadState& state);

}  // namespace utracefs::probes
