#include "probes/ptrace/held_threads.h"

#include <fmt/core.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "probes/base/task.h"
#include "probes/ptrace/cut_transfer.h"
#include "probes/ptrace/interruption.h"
#include "probes/ptrace/transfer.h"

namespace utracefs::probes {
namespace {

constexpr std::chrono::milliseconds kTimeToStop{40};
constexpr std::chrono::microseconds kTimeToStopPerThread{100};
/// For a thread that only waits for a processor.
constexpr std::chrono::seconds kTimeToStopUnderLoad{1};
/// A thread that was woken, and that is let go before it has had the processor, would see EINTR.
constexpr std::chrono::seconds kTimeForStragglers{30};
constexpr std::chrono::seconds kTimeToGiveUpRead{2};

/// Whether the thread will not come back to where /proc says that it is.
bool leaves_its_place(const SystemCall& call) {
  return call.number == SYS_rt_sigreturn || call.number == SYS_execve ||
         call.number == SYS_execveat;
}

bool share_memory(pid_t first, pid_t second) {
  return ::syscall(SYS_kcmp, first, second, KCMP_VM, 0, 0) == 0;
}

/// Waits a little for `laggard`, or returns false if it has had its time.
class StopPatience {
 public:
  explicit StopPatience(std::size_t threads)
      : usual_(kTimeToStop + threads * kTimeToStopPerThread) {}

  bool wait_for(pid_t laggard) {
    return usual_.wait() || (state_letter(read_task_file(laggard, "stat")) != 'D' && laggard != 0 &&
                             under_load_.wait());
  }

 private:
  Patience usual_;
  Patience under_load_{kTimeToStopUnderLoad};
};

pid_t id_in_status(pid_t tid, std::string_view field) {
  return static_cast<pid_t>(numeric_field(read_task_file(tid, "status"), field));
}

}  // namespace

Error busy_thread(pid_t tid, std::string_view why) {
  return {EBUSY, fmt::format("cannot pause the process: thread {} {}", tid, why), Cause::kTryAgain};
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a bug or a lack of memory throws, and is fatal
HeldThreads::~HeldThreads() {
  const auto start = std::chrono::steady_clock::now();
  const auto is_on_its_way = [&](pid_t tid) {
    const std::optional<Sleep> sleep = sleep_despite_stop(tid, memory_);
    if (!sleep) return !has_exited(tid);
    return reads_a_trace(tid, sleep->call) &&
           std::chrono::steady_clock::now() - start < kTimeToGiveUpRead;
  };
  const auto release = [&](Thread& thread) {
    poll(thread);
    prepare_to_go_on(thread);
    if (thread.tracee.stopped()) thread.must_stop = false;
    thread.tracee.detach();
  };
  Patience patience(kTimeForStragglers);
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (auto& [tid, thread] : threads_) release(thread);
    for (auto& [tid, thread] : threads_) {
      if (thread.tracee.state() != Tracee::State::kRunning) continue;
      waiting = waiting || (thread.must_stop && is_on_its_way(tid));
      release(thread);  // It may have been its stop that looked like a sleep.
    }
    waiting = waiting && patience.wait();
  }
}

void HeldThreads::poll(Thread& thread) {
  if (thread.tracee.state() != Tracee::State::kRunning) return;
  thread.tracee.poll();
  if (!thread.tracee.stopped()) return;
  if (std::optional<Tracee> clone = thread.tracee.take_clone()) {
    const pid_t tid = clone->tid();
    threads_.erase(tid);  // An earlier thread's, which has exited.
    Thread& added = threads_.emplace(tid, *std::move(clone)).first->second;
    added.must_stop = added.is_clone = true;
  }
  // A clone may be a process with a copy of the memory, and so none of our business.
  if (std::exchange(thread.is_clone, false) && !is_member(thread.tracee.tid())) {
    thread.tracee.detach();
    return;
  }
  hide_interruption(thread.tracee, memory_, std::exchange(thread.slept, {}));
  thread.transfer = finish_cut_transfer(thread.tracee, memory_);
}

bool HeldThreads::is_member(pid_t tid) const {
  return processes_.contains(id_in_status(tid, "Tgid")) || share_memory(pid_, tid);
}

void HeldThreads::prepare_to_go_on(Thread& thread) {
  if (const auto code = std::exchange(thread.transfer, {})) enter_transfer(thread.tracee, *code);
}

Result<SleepTime> HeldThreads::look_before_stopping(pid_t tid) {
  const std::optional<Sleep> sleep = sleep_of(tid);
  if (!sleep) return SleepTime{};
  if (Transfer::of(tid, memory_, sleep->call) && !can_finish_transfer(tid, memory_, *sleep)) {
    return busy_thread(tid, "is blocked in a transfer that a stop would cut short");
  }
  const bool reads = sleep->call.number == SYS_read || sleep->call.number == SYS_readv ||
                     sleep->call.number == SYS_pread64 || sleep->call.number == SYS_splice;
  if (reads && waits_for_fuse(tid) && !reads_a_trace(tid, sleep->call)) {
    return busy_thread(tid, "is blocked in a read from FUSE, which a stop would interrupt");
  }
  return has_relative_timeout(sleep->call) ? clock_.measure(tid) : SleepTime{};
}

Result<HeldThreads::Thread*> HeldThreads::seize(pid_t tid) {
  if (const auto known = threads_.find(tid); known != threads_.end()) {
    if (known->second.tracee.state() != Tracee::State::kGone || has_exited(tid))
      return &known->second;
    threads_.erase(known);  // Its id has gone to another.
  }
  auto tracee = Tracee::seize(tid);
  UTRACEFS_TRY(tracee);
  return &threads_.emplace(tid, *std::move(tracee)).first->second;
}

Result<HeldThreads::Thread*> HeldThreads::interrupt(pid_t tid, SleepTime slept) {
  Result<Thread*> thread = seize(tid);
  UTRACEFS_TRY(thread);
  if (!(*thread)->tracee.stopped()) (*thread)->tracee.interrupt();
  (*thread)->must_stop = true;
  (*thread)->slept = slept;
  return thread;
}

Result<void> HeldThreads::interrupt_others() {
  std::vector<std::pair<pid_t, SleepTime>> others;
  for (const pid_t process : processes_) {
    for (const pid_t tid : list_threads(process)) {
      const auto known = threads_.find(tid);
      if (known != threads_.end() && known->second.must_stop &&
          known->second.tracee.state() != Tracee::State::kGone) {
        continue;
      }
      const auto slept = look_before_stopping(tid);
      UTRACEFS_TRY(slept);
      others.emplace_back(tid, *slept);
    }
  }
  for (const auto& [tid, slept] : others) {
    const Result<Thread*> thread = interrupt(tid, slept);
    if (!thread && thread.error().code != ESRCH) return thread.error();
  }
  return {};
}

bool HeldThreads::check_held(Thread& thread) {
  const pid_t tid = thread.tracee.tid();
  poll(thread);
  if (thread.is_held()) return true;
  const std::optional<Sleep> sleep = sleep_despite_stop(tid, memory_);
  poll(thread);
  // A vfork child runs in its parent's memory, and a fork would copy a half-done batch.
  if (thread.must_stop && sleep && !creates_a_process(sleep->call) &&
      !leaves_its_place(sleep->call)) {
    thread.asleep = sleep;
  }
  // A first thread that exits is not reported while others live.
  return thread.is_held() || (processes_.contains(tid) && has_exited(tid));
}

/// It adds the processes that turn out to share the memory, and then says no.
bool HeldThreads::holds_every_thread() {
  const auto is_held = [&](pid_t tid) {
    const auto known = threads_.find(tid);
    return (known != threads_.end() && (known->second.tracee.stopped() || known->second.asleep)) ||
           has_exited(tid);
  };
  const std::set<pid_t> known = processes_;
  for (const pid_t process : known) {
    const std::string status = read_task_file(process, "status");
    const std::vector<pid_t> listed = list_threads(process);
    // A listing can skip threads while others exit, so it has to agree with the kernel's count.
    if (listed.size() != numeric_field(status, "Threads") ||
        !std::ranges::all_of(listed, is_held)) {
      return false;
    }
    add_sharers(process, listed, static_cast<pid_t>(numeric_field(status, "PPid")));
  }
  return processes_.size() == known.size();
}

void HeldThreads::add_sharers(pid_t process, std::span<const pid_t> threads, pid_t parent) {
  for (const pid_t tid : threads) {
    for (const pid_t child : list_children(process, tid)) {
      if (share_memory(tid, child) && !has_exited(child)) processes_.insert(child);
    }
  }
  if (share_memory(process, parent) && !has_exited(parent)) processes_.insert(parent);
}

Error HeldThreads::explain_running(pid_t tid) const {
  if (tid == 0) return busy_thread(pid_, "and its fellows keep starting new ones");
  const std::optional<Sleep> sleep = sleep_of(tid);
  return busy_thread(tid, sleep && creates_a_process(sleep->call)
                              ? "waits for a vfork child, which shares its memory"
                              : "did not stop in time");
}

Result<void> HeldThreads::stop_all() {
  UTRACEFS_TRY(interrupt_others());
  for (StopPatience patience(threads_.size());;) {
    pid_t running = 0;
    for (auto& [tid, thread] : threads_) {
      if (!check_held(thread) && thread.must_stop) running = tid;
    }
    if (running == 0 && holds_every_thread()) break;
    if (running == 0) UTRACEFS_TRY(interrupt_others());
    if (!patience.wait_for(running)) return explain_running(running);
  }
  const bool lives = std::ranges::any_of(threads_, [](const auto& entry) {
    return entry.second.tracee.stopped() || entry.second.asleep;
  });
  return lives ? Result<void>() : Error{ESRCH, "the process has exited"};
}

Result<HeldThreads::Thread*> HeldThreads::stop(pid_t tid) {
  const auto slept = look_before_stopping(tid);
  UTRACEFS_TRY(slept);
  Result<Thread*> thread = interrupt(tid, *slept);
  UTRACEFS_TRY(thread);
  for (StopPatience patience(1); !check_held(**thread);) {
    if (!patience.wait_for(tid)) return explain_running(tid);
  }
  return thread;
}

void HeldThreads::await_stop(Thread& thread) {
  for (Patience patience(kTimeToStop);
       thread.tracee.state() == Tracee::State::kRunning && patience.wait();) {
    poll(thread);
  }
}

void HeldThreads::run_watched(const std::function<void(const Tracee&)>& before_going_on) {
  if (!Tracee::any_has_news()) return;
  std::erase_if(threads_, [](const auto& entry) {
    return entry.second.tracee.state() == Tracee::State::kGone;
  });
  for (auto& [tid, thread] : threads_) {
    poll(thread);
    // One that is stopped by job control stays so.
    if (!thread.tracee.stopped() || thread.tracee.state() == Tracee::State::kGroupStopped) continue;
    before_going_on(thread.tracee);
    prepare_to_go_on(thread);
    if (!thread.tracee.stopped() || thread.tracee.state() == Tracee::State::kGroupStopped) continue;
    thread.must_stop = false;
    thread.asleep.reset();
    thread.tracee.run_watched();
  }
}

}  // namespace utracefs::probes
