#include "probes/ptrace/pause.h"

#include <algorithm>

#include "probes/base/task.h"
#include "probes/ptrace/frame_scan.h"
#include "probes/ptrace/held_threads.h"
#include "probes/ptrace/tracer_thread.h"
#include "probes/ptrace/used_memory.h"

namespace utracefs::probes {
namespace {

/// Of each running stack, this much is searched once more in the final stop.
constexpr std::uint64_t kTopOfStack = 64 << 10;

class Pause final : public PausedProcess {
 public:
  Pause(pid_t pid, const RemoteMemory& memory) : memory_(memory), held_(pid, memory) {}

  Result<void> stop_all() { return held_.stop_all(); }
  Result<void> move_threads(const Move& move, StrayAddresses* strays) override;
  Result<CodeWriter> code_writer(CodeAccess access) override;
  Result<void> for_each_thread(const std::function<Result<void>(Tracee&)>& visit) override;

 private:
  Result<void> search_memory(pid_t tid, const std::vector<MapEntry>& map, const Move& move,
                             FrameScan& scan);
  Result<void> check_strays(const FrameScan& scan, std::span<const Range<RemoteAddress>> dead,
                            StrayAddresses& strays) const;
  /// Gives its stack pointer.
  Result<RemoteAddress> move_thread(const HeldThreads::Thread& thread, const Move& move) const;
  Result<RemoteAddress> move_stopped(const Tracee& tracee, const Move& move) const;

  const RemoteMemory& memory_;
  HeldThreads held_;
};

Result<void> check_stays_in_call(pid_t tid, RemoteAddress after, const PausedProcess::Move& move) {
  const RemoteAddress call = after - ThreadState::kSystemCallLength;
  if (move(after) == after && move(call) == call) return {};
  return busy_thread(tid, "is in a system call inside the code to be patched");
}

Result<RemoteAddress> Pause::move_stopped(const Tracee& tracee, const Move& move) const {
  auto state = ThreadState::read(tracee.tid());
  UTRACEFS_TRY(state);
  if (state->will_restart()) {
    UTRACEFS_TRY(check_stays_in_call(tracee.tid(), state->ip(), move));
  } else if (const RemoteAddress moved = move(state->ip()); moved != state->ip()) {
    UTRACEFS_TRY(memory_.check_alive());  // Another program's threads must stay.
    state->set_ip(moved);
    UTRACEFS_TRY(state->write(tracee.tid()));
  }
  return state->sp();
}

Result<RemoteAddress> Pause::move_thread(const HeldThreads::Thread& thread,
                                         const Move& move) const {
  if (thread.tracee.stopped()) return move_stopped(thread.tracee, move);
  if (!thread.asleep) return RemoteAddress{};
  UTRACEFS_TRY(check_stays_in_call(thread.tracee.tid(), thread.asleep->ip, move));
  return thread.asleep->sp;
}

// A large process runs during the search. Each thread is moved before it takes a signal, so no
// frame that is made meanwhile needs to be found.
Result<void> Pause::search_memory(pid_t tid, const std::vector<MapEntry>& map, const Move& move,
                                  FrameScan& scan) {
  const Result<UsedMemory> used = UsedMemory::of(tid, map, memory_);
  UTRACEFS_TRY(used);
  if (used->is_small()) {
    return used->for_each_piece([&](Range<RemoteAddress> piece) { return scan.search(piece); });
  }
  Result<void> moved;
  const auto move_before_signal = [&](const Tracee& tracee) {
    const Result<RemoteAddress> result = move_stopped(tracee, move);
    if (!result && result.error().cause == Cause::kTryAgain) moved = result.error();
  };
  const Result<void> searched = used->for_each_piece([&](Range<RemoteAddress> piece) {
    held_.run_watched(move_before_signal);
    return moved ? scan.search(piece) : moved;
  });
  const Result<void> stopped = held_.stop_all();
  return searched ? stopped : searched;
}

/// Whether it is the first stack, or has a guard page.
bool is_one_stack(const std::vector<MapEntry>& map, const MapEntry& entry) {
  const MapEntry* const below = find_entry(map, entry.range.begin - 1);
  return entry.path == "[stack]" || (entry.path.empty() && below != nullptr && !below->readable);
}

/// Stacks keep what is left of old frames, but nothing goes on from a part that is `dead`.
Result<void> Pause::check_strays(const FrameScan& scan, std::span<const Range<RemoteAddress>> dead,
                                 StrayAddresses& strays) const {
  for (const RemoteAddress slot : scan.stray_slots()) {
    if (std::ranges::any_of(dead, [slot](auto range) { return range.contains(slot); })) continue;
    const auto address = memory_.load<RemoteAddress>(slot);
    if (address && strays.is_watched(address->value) && scan.saved_at(slot).value == 0) {
      strays.note_found(*address);
    }
  }
  if (strays.found().empty()) return {};
  return Error{EBUSY,
               "its jump covers several instructions, and the process keeps the address of one of "
               "them, as if to go on there",
               Cause::kTryAgain};
}

Result<void> Pause::move_threads(const Move& move, StrayAddresses* strays) {
  std::vector<MapEntry> map;
  pid_t mapper = 0;
  for (auto thread = held_.threads().begin(); map.empty() && thread != held_.threads().end();
       ++thread) {
    map = read_memory_map(mapper = thread->first);
  }
  if (map.empty()) return Error{ESRCH, "cannot read the process's mappings"};
  FrameScan scan(memory_, [&](RemoteAddress ip) { return move(ip) != ip; }, strays);
  UTRACEFS_TRY(search_memory(mapper, map, move, scan));

  std::vector<Range<RemoteAddress>> dead;
  for (const auto& [tid, thread] : held_.threads()) {
    const Result<RemoteAddress> sp = move_thread(thread, move);
    UTRACEFS_TRY(sp);
    // A stack may be in a shared file, and a scheduler may have copied a context onto it.
    if (const MapEntry* stack = find_entry(map, *sp)) {
      const RemoteAddress end = stack->shared ? stack->range.end : *sp + kTopOfStack;
      UTRACEFS_TRY(scan.search({*sp, std::min(stack->range.end, end)}));
      if (is_one_stack(map, *stack)) {
        dead.push_back(
            {std::max(stack->range.begin, *sp - kTopOfStack), *sp - ThreadState::kRedZone});
      }
    }
  }
  if (strays != nullptr) UTRACEFS_TRY(check_strays(scan, dead, *strays));
  for (const RemoteAddress slot : scan.slots()) {
    const RemoteAddress ip = scan.saved_at(slot);
    if (move(ip) != ip) UTRACEFS_TRY(memory_.store(slot, move(ip)));
  }
  return {};
}

Result<CodeWriter> Pause::code_writer(CodeAccess access) {
  HeldThreads::Thread* best = nullptr;
  for (auto& [tid, thread] : held_.threads()) {
    if (thread.tracee.stopped() || (thread.asleep && best == nullptr)) best = &thread;
  }
  if (best == nullptr) return Error{ESRCH, "the process has exited"};
  if (access == CodeAccess::kPoke) held_.await_stop(*best);
  Result<CodeWriter> writer = CodeWriter::through(*best, memory_, access);
  if (!writer) return explain_code_access(access, writer.error());
  return writer;
}

Result<void> Pause::for_each_thread(const std::function<Result<void>(Tracee&)>& visit) {
  for (auto& [tid, thread] : held_.threads()) {
    if (thread.tracee.stopped()) {
      UTRACEFS_TRY(visit(thread.tracee));
    } else if (thread.asleep) {
      return busy_thread(tid, "is in an uninterruptible sleep");
    }
  }
  return {};
}

}  // namespace

Result<void> with_process_paused(pid_t pid, const RemoteMemory& memory,
                                 const std::function<Result<void>(PausedProcess&)>& work) {
  return on_tracer_thread(pid, [&]() -> Result<void> {
    Pause pause(pid, memory);
    UTRACEFS_TRY(pause.stop_all());
    return work(pause);
  });
}

}  // namespace utracefs::probes
