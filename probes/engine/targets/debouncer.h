#pragma once

#include <algorithm>

#include "probes/base/loop.h"

namespace utracefs::probes {

/// Runs a task once after a burst of requests.
///
/// Each request postpones it by `quiet`, up to `limit` after the first. A request only reads the
/// clock, so thousands of them cost next to nothing.
class Debouncer {
 public:
  using Clock = std::chrono::steady_clock;

  Debouncer(Loop& loop, Clock::duration quiet, Clock::duration limit, Loop::Task task)
      : timer_(loop), quiet_(quiet), limit_(limit), task_(std::move(task)) {}

  void request() {
    last_ = Clock::now();
    if (timer_.pending()) return;
    first_ = last_;
    wait(quiet_);
  }
  /// Postpones the task if it is due, without asking for it.
  void postpone() {
    if (timer_.pending()) last_ = Clock::now();
  }
  bool is_due() const { return timer_.pending(); }
  void cancel() { timer_.cancel(); }

 private:
  void wait(Clock::duration delay) {
    timer_.start(delay, [this] {
      const Clock::duration left = std::min(last_ + quiet_, first_ + limit_) - Clock::now();
      if (left > Clock::duration::zero()) {
        wait(left);
      } else {
        task_();
      }
    });
  }

  Timer timer_;
  Clock::duration quiet_;
  Clock::duration limit_;
  Loop::Task task_;
  Clock::time_point first_;
  Clock::time_point last_;
};

}  // namespace utracefs::probes
