#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace utracefs {

/// Something that happens once, and that any number of jobs can wait for. Copies share it. It
/// belongs to the strand.
class Latch {
 public:
  static Latch already_set() {
    Latch latch;
    latch.set();
    return latch;
  }

  bool is_set() const { return state_->is_set; }
  /// The jobs that wait go on after the present task.
  void set() const {
    state_->is_set = true;
    for (const auto& waiter : std::exchange(state_->waiters, {})) {
      if (const auto wake = waiter.lock()) (*wake)();
    }
  }
  std::function<void()> setter() const {
    return [latch = *this] { latch.set(); };
  }

 private:
  friend class Jobs;
  using Wake = std::function<void()>;

  struct State {
    bool is_set = false;
    std::vector<std::weak_ptr<Wake>> waiters;
  };

  void add_waiter(std::weak_ptr<Wake> wake) const {
    auto& waiters = state_->waiters;
    if (waiters.size() == waiters.capacity()) {
      std::erase_if(waiters, [](const auto& waiter) { return waiter.expired(); });
    }
    waiters.push_back(std::move(wake));
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// Setting it ends the waits that were given it.
using Cancellation = Latch;

}  // namespace utracefs
