#include "probes/ptrace/pause.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>
#include <map>
#include <set>

#include "probes/base/task.h"
#include "probes/ptrace/borrowed_thread.h"
#include "probes/ptrace/interruption.h"
#include "probes/ptrace/stack_scan.h"
#include "probes/ptrace/tracee.h"
#include "probes/ptrace/transfer.h"

namespace utracefs::probes {
namespace {

constexpr std::chrono::milliseconds kTimeToStop{40};
constexpr std::chrono::microseconds kTimeToStopPerThread{100};
/// A thread that was woken, and that is let go before it has had the processor, would see EINTR.
constexpr std::chrono::seconds kTimeForStragglers{1};

Error busy_thread(pid_t tid, std::string_view why) {
  return {EBUSY, fmt::format("cannot pause the process: thread {} {}", tid, why), Cause::kTryAgain};
}

/// Whether the thread will not come back to where /proc says that it is.
bool leaves_its_place(const SystemCall& call) {
  return call.number == SYS_rt_sigreturn || call.number == SYS_execve ||
         call.number == SYS_execveat;
}

class Pause final : public PausedProcess {
 public:
  /// What to do about a thread whose call a stop would cut short.
  enum class Blocked : std::uint8_t { kRefuse, kSpare };

  Pause(pid_t pid, const RemoteMemory& memory, Blocked blocked)
      : pid_(pid), memory_(memory), blocked_(blocked) {}
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

  Result<void> stop_all();
  Result<void> move_threads(const Move& move) override;
  Result<void> for_each_thread(const std::function<Result<void>(Tracee&)>& visit) override;

 private:
  struct Thread {
    Tracee tracee;
    SleepTime slept;
    /// Set if the stop did not wake it. It will stop before it runs any code of its own.
    std::optional<Sleep> asleep;

    bool is_held() const { return tracee.state() != Tracee::State::kRunning || asleep; }
  };

  Result<void> seize_new_threads();
  Result<SleepTime> look_before_stopping(pid_t tid);
  void poll(Thread& thread);
  /// A thread that may still be running, or 0.
  pid_t poll_all();
  bool knows_every_thread() const;
  Result<void> move_thread(const Thread& thread, const Move& move, SignalFrameScan& scan);

  pid_t pid_;
  const RemoteMemory& memory_;
  Blocked blocked_;
  SleepClock clock_;
  std::map<pid_t, Thread> threads_;
  std::set<pid_t> spared_;
};

Pause::~Pause() {
  Patience patience(kTimeForStragglers);
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (auto& [tid, thread] : threads_) {
      poll(thread);
      thread.tracee.detach();
      waiting = waiting || (thread.tracee.state() == Tracee::State::kRunning &&
                            !sleep_despite_stop(tid, memory_) && !has_exited(tid));
      // It may have been its stop that looked like a sleep.
      poll(thread);
      thread.tracee.detach();
    }
    waiting = waiting && patience.wait();
  }
}

Result<SleepTime> Pause::look_before_stopping(pid_t tid) {
  const std::optional<Sleep> sleep = sleep_of(tid);
  if (!sleep) return SleepTime{};
  if (Transfer::of(tid, memory_, sleep->call)) {
    return busy_thread(tid, "is blocked in a transfer that a stop would cut short");
  }
  const bool reads = sleep->call.number == SYS_read || sleep->call.number == SYS_readv ||
                     sleep->call.number == SYS_pread64 || sleep->call.number == SYS_splice;
  if (reads && waits_for_fuse(tid)) {
    return busy_thread(tid, "is blocked in a read from FUSE, which a stop would interrupt");
  }
  return has_relative_timeout(sleep->call) ? clock_.measure(tid) : SleepTime{};
}

Result<void> Pause::seize_new_threads() {
  std::vector<std::pair<pid_t, SleepTime>> fresh;
  for (const pid_t tid : list_threads(pid_)) {
    if (threads_.contains(tid) || spared_.contains(tid)) continue;
    const auto slept = look_before_stopping(tid);
    if (!slept && blocked_ == Blocked::kSpare) {
      spared_.insert(tid);
      continue;
    }
    UTRACEFS_TRY(slept);
    fresh.emplace_back(tid, *slept);
  }
  for (const auto& [tid, slept] : fresh) {
    auto tracee = Tracee::seize(tid);
    if (!tracee && tracee.error().code == ESRCH) continue;
    UTRACEFS_TRY(tracee);
    tracee->interrupt();
    threads_.emplace(tid, Thread{*std::move(tracee), slept, std::nullopt});
  }
  return {};
}

void Pause::poll(Thread& thread) {
  if (thread.tracee.state() != Tracee::State::kRunning) return;
  thread.tracee.poll();
  hide_interruption(thread.tracee, memory_, thread.slept);
  finish_cut_transfer(thread.tracee, memory_);
}

pid_t Pause::poll_all() {
  pid_t running = 0;
  for (auto& [tid, thread] : threads_) {
    poll(thread);
    if (thread.is_held()) continue;
    const std::optional<Sleep> sleep = sleep_despite_stop(tid, memory_);
    poll(thread);
    // A vfork child runs in its parent's memory, and a fork would copy a half-done batch.
    if (sleep && !creates_a_process(sleep->call) && !leaves_its_place(sleep->call)) {
      thread.asleep = sleep;
    }
    // A first thread that exits is not reported while others live.
    if (!thread.is_held() && !(tid == pid_ && has_exited(tid))) running = tid;
  }
  return running;
}

/// A listing can skip threads while others exit, so it has to agree with the kernel's count.
bool Pause::knows_every_thread() const {
  const std::uint64_t count = numeric_field(read_task_file(pid_, "status"), "Threads");
  const std::vector<pid_t> listed = list_threads(pid_);
  return listed.size() == count && std::ranges::all_of(listed, [&](pid_t tid) {
           return threads_.contains(tid) || spared_.contains(tid) || has_exited(tid);
         });
}

Result<void> Pause::stop_all() {
  UTRACEFS_TRY(seize_new_threads());
  for (Patience patience(kTimeToStop + threads_.size() * kTimeToStopPerThread);;) {
    const pid_t running = poll_all();
    if (running == 0 && knows_every_thread()) break;
    if (running == 0) UTRACEFS_TRY(seize_new_threads());
    if (patience.wait()) continue;
    if (running == 0) return busy_thread(pid_, "and its fellows keep starting new ones");
    const std::optional<Sleep> sleep = sleep_of(running);
    return busy_thread(running, sleep && creates_a_process(sleep->call)
                                    ? "waits for a vfork child, which shares its memory"
                                    : "did not stop in time");
  }
  const bool lives = std::ranges::any_of(threads_, [](const auto& entry) {
    return entry.second.tracee.stopped() || entry.second.asleep;
  });
  if (!lives && spared_.empty()) return Error{ESRCH, "the process has exited"};
  return {};
}

Result<void> Pause::move_thread(const Thread& thread, const Move& move, SignalFrameScan& scan) {
  const pid_t tid = thread.tracee.tid();
  const auto must_stay_in_call = [&](RemoteAddress after) -> Result<void> {
    const RemoteAddress call = after - ThreadState::kSystemCallLength;
    if (move(after) == after && move(call) == call) return {};
    return busy_thread(tid, "is in a system call inside the code to be patched");
  };
  if (!thread.tracee.stopped()) {
    if (!thread.asleep) return {};
    UTRACEFS_TRY(scan.scan_from(thread.asleep->sp));
    return must_stay_in_call(thread.asleep->ip);
  }
  auto state = ThreadState::read(tid);
  UTRACEFS_TRY(state);
  // First, because it fails if the process has run another program, whose threads must stay.
  UTRACEFS_TRY(memory_.load<std::uint8_t>(state->ip()));
  UTRACEFS_TRY(scan.scan_from(state->sp()));
  if (state->will_restart()) return must_stay_in_call(state->ip());
  const RemoteAddress moved = move(state->ip());
  if (moved == state->ip()) return {};
  state->set_ip(moved);
  return state->write(tid);
}

Result<void> Pause::move_threads(const Move& move) {
  std::vector<MapEntry> map;
  for (auto thread = threads_.begin(); map.empty() && thread != threads_.end(); ++thread) {
    map = read_memory_map(thread->first);
  }
  if (map.empty()) return Error{ESRCH, "cannot read the process's mappings"};
  SignalFrameScan scan(memory_, std::move(map));
  for (const auto& [tid, thread] : threads_) UTRACEFS_TRY(move_thread(thread, move, scan));
  for (const SignalFrameScan::Frame& frame : scan.frames()) {
    const RemoteAddress moved = move(frame.ip);
    if (moved != frame.ip) UTRACEFS_TRY(memory_.store(frame.ip_slot, moved));
  }
  return {};
}

Result<void> Pause::for_each_thread(const std::function<Result<void>(Tracee&)>& visit) {
  for (auto& [tid, thread] : threads_) {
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
    Pause pause(pid, memory, Pause::Blocked::kRefuse);
    UTRACEFS_TRY(pause.stop_all());
    return work(pause);
  });
}

Result<void> with_most_threads_paused(pid_t pid, const RemoteMemory& memory,
                                      const std::function<Result<void>()>& work) {
  return on_tracer_thread(pid, [&]() -> Result<void> {
    Pause pause(pid, memory, Pause::Blocked::kSpare);
    UTRACEFS_TRY(pause.stop_all());
    return work();
  });
}

}  // namespace utracefs::probes
