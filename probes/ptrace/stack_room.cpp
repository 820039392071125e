#include "probes/ptrace/stack_room.h"

#include <algorithm>

#include "probes/base/task.h"

namespace utracefs::probes {
namespace {

constexpr std::uint64_t kAssumedGrowth = 128 << 10;

bool is_first_thread(pid_t tid) {
  return static_cast<pid_t>(numeric_field(read_task_file(tid, "status"), "Tgid")) == tid;
}

bool is_first_stack(const MapEntry& entry) { return entry.path == "[stack]"; }

}  // namespace

Range<RemoteAddress> stack_room(pid_t tid, const std::vector<MapEntry>& map, RemoteAddress sp,
                                RemoteAddress thread_pointer) {
  const MapEntry* stack = find_entry(map, sp);
  if (stack == nullptr || !stack->writable) return {};
  const RemoteAddress top = sp - ThreadState::kRedZone;
  if (is_first_stack(*stack)) return {stack->range.begin - kAssumedGrowth, top};
  const Range<RemoteAddress> mapped{std::min(stack->range.begin, top), top};
  // Without a guard page, this may be a coroutine's stack in the middle of other data.
  const MapEntry* below = find_entry(map, stack->range.begin - 1);
  const bool guarded = below != nullptr && !below->readable;
  // malloc's arenas are aligned, and may follow the unused part of another.
  constexpr std::uint64_t kArenaAlignment = 64 << 20;
  if (guarded && stack->range.begin.value % kArenaAlignment != 0) return mapped;
  // glibc keeps the descriptor of each thread but the first just above its stack.
  constexpr std::uint64_t kLargestThreadStack = 8 << 20;
  const bool is_threads_own = stack->range.contains(thread_pointer) &&
                              thread_pointer - sp < kLargestThreadStack && !is_first_thread(tid);
  return is_threads_own ? mapped : Range<RemoteAddress>{};
}

Range<RemoteAddress> room_for_detour(pid_t tid, const std::vector<MapEntry>& map,
                                     const ThreadState& state) {
  constexpr std::uint64_t kEnough = 8 << 10;
  const Range<RemoteAddress> room = stack_room(tid, map, state.sp(), state.thread_pointer());
  if (room.size() >= kEnough) return room;
  const auto own = std::ranges::find_if(map, is_first_stack);
  if (own == map.end() || !is_first_thread(tid)) return {};
  return {own->range.begin - kAssumedGrowth, own->range.begin};
}

}  // namespace utracefs::probes
