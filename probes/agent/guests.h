#pragma once

#include "probes/agent/thread.h"

#pragma GCC visibility push(hidden)

/// A guest is a task that runs in the process's memory but was not started by pthread_create or
/// vfork. It shares its parent's thread-local storage, or has some that libc knows nothing of. Once
/// a process may have one, each hit asks the kernel whose it is.
namespace utracefs::agent {

/// For a task that is about to start, or to change its thread pointer.
enum class GuestStorage : std::uint8_t { kShared, kForeign };
void expect_guest(GuestStorage storage);

inline bool may_have_guests() {
  return gate.has_guests || process.has_foreign_storage || (process.hazards & kSharesState) != 0;
}

/// Whether `this_thread` can be touched at all.
bool has_thread_storage();

/// The state of the calling task. Null if there is no telling which that is, or no room for it.
Thread* identify_thread(const HitFrame& frame);

}  // namespace utracefs::agent

#pragma GCC visibility pop
