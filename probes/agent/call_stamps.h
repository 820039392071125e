#pragma once

#include "probes/agent/calls.h"

#pragma GCC visibility push(hidden)

/// When calls began, for records that are ProbeRecord::kTimed. The stamps are in one table for the
/// process, under their call's stack slot, so a call may return on any thread. One that never
/// returns leaves its stamp until another call needs the place.
namespace utracefs::agent {

void stamp_call(const ProbeRecord& record, CallKey call, std::uint64_t stamp);
/// False if the call has no stamp, or has lost it.
bool take_stamp(const ProbeRecord& record, CallKey call, std::uint64_t& stamp);

/// The thread's CPU time in nanoseconds, or 0 if it may not ask.
std::uint64_t thread_cpu_time();

}  // namespace utracefs::agent

#pragma GCC visibility pop
