#pragma once

#include <memory>

#include "probes/base/loop.h"

namespace utracefs::probes {

/// Calls a task when several others have finished.
class Countdown {
 public:
  explicit Countdown(Loop::Task done) : state_(std::make_shared<State>(State{std::move(done)})) {}

  /// A callback for one more of them.
  Loop::Task add() {
    ++state_->left;
    return [state = state_] { state->finish_one(); };
  }
  /// Says that there are no more. The task may run at once.
  void start() { state_->finish_one(); }

 private:
  struct State {
    Loop::Task done;
    std::size_t left = 1;

    void finish_one() {
      if (--left == 0) done();
    }
  };
  std::shared_ptr<State> state_;
};

}  // namespace utracefs::probes
