#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

#include "probes/base/address.h"
#include "probes/base/result.h"

namespace utracefs::probes {

/// In a mask of signals.
constexpr std::uint64_t signal_bit(int signal) { return std::uint64_t{1} << (signal - 1); }

/// Paces a loop that polls for something that usually comes within microseconds.
class Patience {
 public:
  explicit Patience(std::chrono::nanoseconds limit) : limit_(limit) {}
  /// Waits a little, or returns false if the time is up.
  [[nodiscard]] bool wait();

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::nanoseconds limit_;
};

/// A seized thread. For use inside on_tracer_thread.
///
/// Stops are looked at and never consumed, so the kernel still delivers a signal that was being
/// reported when the tracer was killed, and a parent still gets its child's exit status.
class Tracee {
 public:
  enum class State : std::uint8_t {
    kRunning,
    kInterrupted,
    kSignalled,     ///< About to take signal(), which it gets when it goes on.
    kGroupStopped,  ///< By job control. It stays so after a detach.
    kAtSystemCall,
    kCloned,  ///< Has just made a thread, under run_watched().
    kGone,
  };

  /// Fails with ESRCH if the thread has exited; any other error names the obstacle.
  static Result<Tracee> seize(pid_t tid);
  Tracee(Tracee&& other) noexcept;
  ~Tracee() { detach(); }

  pid_t tid() const { return tid_; }
  State state() const { return state_; }
  bool stopped() const { return state_ != State::kRunning && state_ != State::kGone; }
  int signal() const { return signal_; }

  void interrupt() const;
  /// Brings state() up to date.
  State poll();
  /// Waits until it is no longer running.
  State wait(Patience& patience);
  /// Lets it run to the next entry or exit of a system call.
  void resume();
  /// Lets it run until it gets a signal or makes a thread.
  void run_watched();
  /// In the state kCloned, the new thread. It is seized already, and is about to stop.
  std::optional<Tracee> take_clone() const;
  /// Whether some thread that the caller has seized has stopped or exited.
  static bool any_has_news();
  /// Whether the caller has any tracee, alive or not.
  static bool any_is_left();
  /// Reaps the traced threads of `pid` that have exited, but not its first. For any thread.
  static void reap_threads_of(pid_t pid);
  /// Does nothing to a thread that is running. One at a system call only goes on, and is detached
  /// when its tracer exits: PTRACE_DETACH would interrupt the call that it is entering.
  void detach();

  /// The mask that it has outside calls such as ppoll.
  Result<std::uint64_t> signal_mask() const;
  Result<void> set_signal_mask(std::uint64_t mask) const;
  /// Whether it will run a handler when it goes on, if it blocks only the signals in `mask`.
  bool handler_is_due(std::uint64_t mask) const;
  /// Whether signal() has a handler.
  bool will_handle_signal() const;

  /// Writes to its memory, read-only or not, under any setting of the kernel. Up to 8 bytes that
  /// lie in one page take a single copy.
  Result<void> poke(RemoteAddress address, std::span<const std::uint8_t> bytes) const;

 private:
  explicit Tracee(pid_t tid) : tid_(tid) {}

  pid_t tid_;
  State state_ = State::kRunning;
  int signal_ = 0;
};

}  // namespace utracefs::probes
