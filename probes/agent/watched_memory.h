#pragma once

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

/// The memory that handlers may load from directly: the executable, and the threads' stacks.
///
/// Hooks report whatever is about to become unreadable, and wait for the loads in flight. A library
/// is not watched, since no hook sees its file being truncated; Linux refuses that for a running
/// executable. What may have been taken unseen is checked with the kernel, a page at a time.
namespace utracefs::agent {

struct WatchedArea;

/// For the agent's constructor.
void watch_executable_and_main_stack();

/// The stack that the thread with this control block was started on.
Span stack_of(std::uint64_t thread_block);

/// For a stack that is about to get its thread.
void watch_new_stack(Span stack);
/// For a thread's own stack. Null if there is no room to watch it.
WatchedArea* watch_stack(Span stack);

/// These return once no handler is loading from what will go.
void before_losing_access(Span range);
void before_unmapping(Span range);
void stop_direct_loads();

/// Anything may have become unreadable unseen.
void doubt_watched_memory();

/// While it lasts, the bytes that it has vouched for stay readable.
class DirectLoads {
 public:
  /// `stack` is the calling thread's, or null, and is in use from `lowest` up.
  DirectLoads(WatchedArea* stack, std::uint64_t lowest);
  ~DirectLoads();
  DirectLoads(const DirectLoads&) = delete;
  DirectLoads& operator=(const DirectLoads&) = delete;

  /// How many bytes from `address` on can be loaded. It may stop counting at `wanted`.
  std::uint64_t available(std::uint64_t address, std::uint64_t wanted) const;

  /// For a thread that has left one of these by longjmp.
  static void forget(WatchedArea* stack);

 private:
  WatchedArea* stack_;
  std::uint64_t lowest_;
  bool allowed_ = false;
};

}  // namespace utracefs::agent

#pragma GCC visibility pop
