#pragma once

#include "probes/agent/heap.h"

#pragma GCC visibility push(hidden)

/// The memory that handlers may load from directly: the executable, the threads' stacks, and the
/// known pages of the heap.
///
/// Hooks report whatever is about to become unreadable, and see the loads in flight out. A library
/// is not watched, since no hook sees its file being truncated; Linux refuses that for a running
/// executable. What may have been taken unseen is checked with the kernel, a page at a time.
namespace utracefs::agent {

/// A segment of the executable, or a stack.
struct alignas(64) WatchedArea {
  std::atomic<std::uint64_t> end;
  /// Nothing below this is loaded. Guard pages are at a stack's low end, so it loses nothing by
  /// them.
  std::atomic<std::uint64_t> floor;
  /// Tags the pages that the kernel has found readable. 0 if none needs checking.
  std::atomic<std::uint32_t> stamp;
  /// Whether hooks have watched it since before its thread started.
  std::atomic<bool> from_birth;
  /// Of a stack: the session, while its thread may be loading. A nested hit fetches nothing.
  std::atomic<std::uint32_t> reading;

  /// How many bytes from `address` on can be loaded. It may stop counting at `wanted`.
  [[gnu::always_inline]] std::uint64_t available(std::uint64_t address,
                                                 std::uint64_t wanted) const {
    if (address < floor.load()) return 0;
    return stamp.load() == 0 ? end.load() - address : check_pages(address, wanted);
  }

 private:
  std::uint64_t check_pages(std::uint64_t address, std::uint64_t wanted) const;
};

/// From its first segment to its last. Empty if it is not watched.
extern constinit Span executable_span;
struct WatchedSegment {
  Span span;
  const WatchedArea* area = nullptr;
};
inline constexpr std::uint32_t kMaxSegments = 8;
/// In order, and then one whose area is null. These never change, so a hit needs no atomic loads.
extern constinit WatchedSegment executable_segments[kMaxSegments + 1];

/// Null between two segments.
[[gnu::always_inline]] inline const WatchedArea* segment_at(std::uint64_t address) {
  const WatchedSegment* segment = executable_segments;
  while (!segment->span.contains(address) && segment->area != nullptr) ++segment;
  return segment->area;
}

/// For the agent's constructor.
void watch_executable_and_main_stack();

/// The stack that the thread with this control block was started on.
Span stack_of(std::uint64_t thread_block);

bool is_on_main_stack(std::uint64_t address);
/// Whether it is that of the thread that loaded the agent, or of one whose stack is watched.
bool is_known_thread_block(std::uint64_t address);

/// For a stack that is about to get its thread.
void watch_new_stack(Span stack);
/// For a thread's own stack. Null if there is no room to watch it.
WatchedArea* watch_stack(Span stack);

enum class Fate : std::uint8_t { kUnreadable, kUnmapped };

/// These return once no handler is loading from what will go.
void withdraw_memory(const HeapLoss& loss, Span range, Fate fate);
void stop_direct_loads(HeapObstacle cause);
void stop_heap_loads();

/// Anything may have become unreadable unseen.
void doubt_watched_memory();

}  // namespace utracefs::agent

#pragma GCC visibility pop
