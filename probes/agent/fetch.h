#pragma once

#include "probes/agent/thread.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// How much room fetch() needs: the data, and a work area that would not fit on a small stack.
inline constexpr std::uint32_t kFetchRoom = kMaxDataSize + 3200;

/// Runs a record's FetchOps and returns the size of the data. `saved` is the Call's arguments.
std::uint32_t fetch(const Thread& thread, const HitFrame& frame, const ProbeRecord& record,
                    const std::uint64_t* saved, std::uint8_t* data);

}  // namespace utracefs::agent

#pragma GCC visibility pop
