#include "probes/engine/targets/heap_mapper.h"

#include <algorithm>
#include <array>

#include "probes/arch/patch.h"
#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/code/planner.h"
#include "probes/ptrace/held_threads.h"
#include "probes/ptrace/pause.h"
#include "probes/ptrace/safe_moment.h"

namespace utracefs::probes {
namespace {

bool is_heap(const MapEntry& entry) {
  const bool is_anonymous = entry.path.empty() || entry.path == "[heap]" ||
                            entry.path == "[stack]" || entry.path.starts_with("[anon:");
  return is_anonymous && entry.file == FileId() && entry.readable && entry.writable &&
         !entry.shared && !entry.executable;
}

bool only_waits(pid_t tid) {
  const std::optional<Sleep> sleep = sleep_of(tid);
  return sleep ? is_ordinary_wait(sleep->call) : has_exited(tid);
}

/// It may have passed the site of a hook just before that was armed.
Result<void> check_not_before_a_call(const Tracee& tracee, const RemoteMemory& memory) {
  const auto state = ThreadState::read(tracee.tid());
  UTRACEFS_TRY(state);
  if (state->call().number != SystemCall::kNone && is_ordinary_wait(state->call())) return {};
  std::array<std::uint8_t, kMaxHookLength + kSystemCallSize> code{};
  const bool is_clear = !state->will_restart() && memory.read(state->ip(), code) &&
                        find_system_call_bytes(code) == code.size();
  return is_clear ? Result<void>() : busy_thread(tracee.tid(), "is about to make a system call");
}

void publish_heap_map(agent::HeapMap& map, const std::vector<Range<RemoteAddress>>& ranges,
                      std::uint64_t last_loss) {
  map.edition.fetch_add(1);  // pairs with the two loads in the agent's find_in_map
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    map.ranges[i].begin = ranges[i].begin.value;
    map.ranges[i].end = ranges[i].end.value;
  }
  map.count = static_cast<std::uint32_t>(ranges.size());
  map.last_loss = last_loss;
  map.edition.fetch_add(1);
}

}  // namespace

std::vector<Range<RemoteAddress>> heap_ranges(const std::vector<MapEntry>& map) {
  std::vector<Range<RemoteAddress>> ranges;
  for (const MapEntry& entry : map) {
    if (!is_heap(entry)) continue;
    if (!ranges.empty() && ranges.back().end == entry.range.begin) {
      ranges.back().end = entry.range.end;
    } else if (ranges.empty() || ranges.back().end < entry.range.begin) {
      ranges.push_back(entry.range);  // lines can overlap if the memory changes as they are read
    }
  }
  if (ranges.size() > agent::HeapMap::kMaxRanges) {
    std::ranges::sort(ranges, std::greater(), &Range<RemoteAddress>::size);
    ranges.resize(agent::HeapMap::kMaxRanges);
    std::ranges::sort(ranges, {}, &Range<RemoteAddress>::begin);
  }
  return ranges;
}

HeapMapper::HeapMapper(Context& context, std::shared_ptr<Process> process,
                       std::shared_ptr<SharedMemory> shared)
    : context_(context),
      process_(std::move(process)),
      shared_(std::move(shared)),
      jobs_(context.loop) {}

void HeapMapper::attend() {
  if (shared_->data().guard.heap.requests != answered_ && !std::exchange(is_serving_, true)) {
    jobs_.start(serve());
  }
}

agent::HeapObstacle HeapMapper::obstacle() const {
  const agent::HeapObstacle reported = shared_->data().guard.heap.obstacle;
  if (reported > agent::HeapObstacle::kNoPause) return agent::HeapObstacle::kUnwatchedCall;
  return reported == agent::HeapObstacle::kNone && needs_pause_ ? agent::HeapObstacle::kNoPause
                                                                : reported;
}

Job<> HeapMapper::serve() {
  constexpr std::chrono::milliseconds kLeastRest{5};
  constexpr std::chrono::seconds kLongestWaitToPause{10};
  constexpr int kRestsForEachTurn = 20;
  const agent::HeapReport& report = shared_->data().guard.heap;
  for (Jobs::Clock::duration wait_to_pause = kLeastRest; report.requests != answered_;) {
    const bool are_over = co_await see_unhooked_calls_out();
    needs_pause_ = !are_over;
    if (needs_pause_) {
      co_await jobs_.sleep(wait_to_pause);
      wait_to_pause = std::min<Jobs::Clock::duration>(2 * wait_to_pause, kLongestWaitToPause);
      continue;
    }
    const Jobs::Clock::time_point start = Jobs::Clock::now();
    const std::uint32_t requests = report.requests;
    const std::uint64_t last_loss = report.last_finished_loss;
    const auto read = [process = process_] {
      const auto text = read_file(process->directory() + "/maps");
      return heap_ranges(parse_memory_map(text ? *text : ""));
    };
    const auto ranges = co_await jobs_.offload(read, context_.workers.get());
    if (shared_->control().guard.lapses != past_lapses_) continue;
    publish_heap_map(shared_->control().heap, ranges, last_loss);
    answered_ = requests;
    ++context_.totals.heap_maps;
    co_await jobs_.sleep(kLeastRest + kRestsForEachTurn * (Jobs::Clock::now() - start));
  }
  is_serving_ = false;
}

Job<bool> HeapMapper::see_unhooked_calls_out() {
  const std::uint32_t lapses = shared_->control().guard.lapses;
  if (lapses == past_lapses_) co_return true;
  const auto look = [process = process_] {
    return std::ranges::all_of(list_threads(process->pid()), only_waits);
  };
  bool are_over = co_await jobs_.offload(look, context_.workers.get());
  if (!are_over && context_.settings.allow_pause) {
    const auto pause = [process = process_] {
      return with_process_paused(process->pid(), process->memory(), [&](PausedProcess& paused) {
        return paused.for_each_thread(
            [&](Tracee& tracee) { return check_not_before_a_call(tracee, process->memory()); });
      });
    };
    const Result<void> checked = co_await jobs_.offload(pause, context_.workers.get());
    are_over = static_cast<bool>(checked);
    context_.totals.pauses += are_over ? 1 : 0;
  }
  if (are_over) past_lapses_ = lapses;
  co_return are_over;
}

}  // namespace utracefs::probes
