#pragma once

#include "probes/agent/thread.h"

#pragma GCC visibility push(hidden)

/// A thread's list of Calls in flight, newest first, and the process's ParkedCalls. All of it runs
/// inside the thread's Section.
namespace utracefs::agent {

/// Which call is meant: tail calls share a stack slot, and differ in depth.
struct CallKey {
  std::uint64_t stack_slot;
  std::uint32_t depth;
};

/// Takes a Call from the record's pool and saves its arguments. False if the pool is empty.
bool begin_call(Thread& thread, const HitFrame& frame, const ProbeRecord& record, CallKey key,
                std::uint64_t stamp);

/// Moves the parked calls that end at `key` to the thread's list.
void claim_parked_calls(Thread& thread, CallKey key);

Call* find_call(const Thread& thread, const ProbeRecord& record, CallKey key);

/// Gives back the calls at `key`, and those deeper in the stack, which were left by a longjmp or
/// an exception.
void end_calls(Thread& thread, CallKey key);

void release_all_calls(Thread& thread);

}  // namespace utracefs::agent

#pragma GCC visibility pop
