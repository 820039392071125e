#include "probes/ptrace/stack_room.h"

#include "probes/base/task.h"

namespace utracefs::probes {

std::uint64_t stack_room(pid_t tid, const std::vector<MapEntry>& map, const ThreadState& state) {
  const MapEntry* stack = find_entry(map, state.sp());
  if (stack == nullptr || !stack->writable) return 0;
  const std::uint64_t mapped = state.sp() - stack->range.begin;
  constexpr std::uint64_t kAssumedGrowth = 128 << 10;
  if (stack->path == "[stack]") return mapped + kAssumedGrowth;
  // Without a guard page, this may be a coroutine's stack in the middle of other data.
  const MapEntry* below = find_entry(map, stack->range.begin - 1);
  const bool guarded = below != nullptr && !below->readable;
  // malloc's arenas are aligned, and may follow the unused part of another.
  constexpr std::uint64_t kArenaAlignment = 64 << 20;
  if (guarded && stack->range.begin.value % kArenaAlignment != 0) return mapped;
  // glibc keeps the descriptor of each thread but the first just above its stack.
  constexpr std::uint64_t kLargestThreadStack = 8 << 20;
  const bool is_threads_own =
      stack->range.contains(state.thread_pointer()) &&
      state.thread_pointer() - state.sp() < kLargestThreadStack &&
      static_cast<pid_t>(numeric_field(read_task_file(tid, "status"), "Tgid")) != tid;
  return is_threads_own ? mapped : 0;
}

}  // namespace utracefs::probes
