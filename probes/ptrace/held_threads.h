#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "probes/base/remote_memory.h"
#include "probes/ptrace/sleep.h"
#include "probes/ptrace/tracee.h"

namespace utracefs::probes {

/// Stops threads of a process, and lets them go on without their noticing when it is destroyed.
///
/// It stops no thread whose system call would then go wrong: that fails with EBUSY and kTryAgain.
/// For use inside on_tracer_thread.
class HeldThreads {
 public:
  struct Thread {
    Tracee tracee;
    bool must_stop = false;
    bool is_clone = false;  ///< Has not yet been seen to stop since it was made.
    /// Set if the stop did not wake it. It will stop before it runs any code of its own.
    std::optional<Sleep> asleep;
    SleepTime slept;
    std::optional<TransferCode> transfer;  ///< In which it is to finish one.

    explicit Thread(Tracee seized) : tracee(std::move(seized)) {}
    bool is_held() const { return tracee.state() != Tracee::State::kRunning || asleep; }
  };

  HeldThreads(pid_t pid, const RemoteMemory& memory) : pid_(pid), memory_(memory) {}
  HeldThreads(const HeldThreads&) = delete;
  HeldThreads& operator=(const HeldThreads&) = delete;
  ~HeldThreads();

  std::map<pid_t, Thread>& threads() { return threads_; }

  /// Holds every thread, and those of a parent or a child that shares the process's memory.
  Result<void> stop_all();
  /// Holds one thread. It may only be asleep, if it does not stop.
  Result<Thread*> stop(pid_t tid);
  /// Gives a thread that is held in a sleep a little longer to stop.
  void await_stop(Thread& thread);
  /// Becomes the tracer of one thread, which runs on.
  Result<Thread*> seize(pid_t tid);

  /// Lets the stopped threads run, each once `before_going_on` has seen it. They stop again for
  /// each signal and each new thread, so the caller must keep calling this until its next
  /// stop_all().
  void run_watched(const std::function<void(const Tracee&)>& before_going_on);

 private:
  Result<SleepTime> look_before_stopping(pid_t tid);
  Result<Thread*> interrupt(pid_t tid, SleepTime slept);
  Result<void> interrupt_others();
  void poll(Thread& thread);
  bool check_held(Thread& thread);
  void prepare_to_go_on(Thread& thread);
  bool holds_every_thread();
  void add_sharers(pid_t process, std::span<const pid_t> threads, pid_t parent);
  bool is_member(pid_t tid) const;
  Error explain_running(pid_t tid) const;

  pid_t pid_;
  const RemoteMemory& memory_;
  SleepClock clock_;
  std::set<pid_t> processes_{pid_};
  std::map<pid_t, Thread> threads_;
};

/// EBUSY and kTryAgain, because that thread `why`.
Error busy_thread(pid_t tid, std::string_view why);

}  // namespace utracefs::probes
