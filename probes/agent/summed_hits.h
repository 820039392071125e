#pragma once

#include "probes/agent/thread.h"

#pragma GCC visibility push(hidden)

/// Hits of records that are ProbeRecord::kSummed, which go to the thread's sums and not to its
/// ring. Each function runs inside the thread's Section, and returns false if the hit has to be
/// recorded after all. `time` and `flags` are as in a RecordHeader.
namespace utracefs::agent {

bool sum_entry(const Thread& thread, const HitFrame& frame, const ProbeRecord& record,
               std::uint64_t time, std::uint16_t flags);
bool sum_return(const Thread& thread, const HitFrame& frame, const ProbeRecord& record,
                std::uint64_t time);

/// The same for a quick handler. They read the TSC.
bool sum_entry_quickly(const Thread& thread, const HitFrame& frame, const ProbeRecord& record,
                       std::uint16_t flags);
bool sum_return_quickly(const Thread& thread, const HitFrame& frame, const ProbeRecord& record);

}  // namespace utracefs::agent

#pragma GCC visibility pop
