#pragma once

#include <chrono>
#include <functional>
#include <initializer_list>
#include <memory>

#include "probes/base/result.h"

namespace utracefs {

/// A Boost.Asio loop with one strand, which owns all state that is not marked otherwise.
///
/// Asio stays behind this header, since it is slow to compile. Only post() and stop() may be
/// called from another thread. A Timer, ReadWatch or SignalWatch never calls back once it has been
/// destroyed, and may be destroyed from its own callback.
class Loop {
 public:
  using Task = std::function<void()>;

  Loop();
  ~Loop();

  /// Runs tasks on this thread until stop().
  void run();
  /// The same, but quicker: this thread does some of the workers' work itself, and if that takes
  /// long, another runs tasks meanwhile. No task may destroy an engine. It can fail only before
  /// it calls `on_ready`.
  Result<void> run_with_deputy(const Task& on_ready = {});
  /// Runs tasks on this thread until `done` holds. Not for use inside a task.
  void run_until(const std::function<bool()>& done);
  void stop();

  void post(Task task);
  /// Runs `work` on a worker thread, and then `then` on the strand.
  void offload(Task work, Task then);

 private:
  friend class Jobs;
  friend class Timer;
  friend class ReadWatch;
  friend class SignalWatch;
  struct State;
  std::unique_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(Loop& loop);
  ~Timer();

  /// Calls `task` once, after `delay`, in place of whatever was pending.
  void start(std::chrono::nanoseconds delay, Loop::Task task);
  void cancel();
  bool pending() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Calls back for as long as a descriptor is readable or hung up. Does not own the descriptor.
/// A call may be spurious, as one from epoll may.
class ReadWatch {
 public:
  ReadWatch(Loop& loop, int fd, Loop::Task on_readable);
  ~ReadWatch();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Calls back for each of the given signals.
class SignalWatch {
 public:
  SignalWatch(Loop& loop, std::initializer_list<int> signals, std::function<void(int)> on_signal);
  ~SignalWatch();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace utracefs
