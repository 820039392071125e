#include "fs/model/drain_lock.h"

namespace utracefs::fs {

void DrainLock::lock() {
  std::unique_lock state(mutex_);
  released_.wait(state, [this] { return is_free() && !is_wanted_; });
  holder_ = std::this_thread::get_id();
}

void DrainLock::unlock() {
  {
    const std::scoped_lock state(mutex_);
    holder_ = std::thread::id();
  }
  released_.notify_all();
}

DrainLock::Guard DrainLock::lock_first(std::chrono::microseconds patience) {
  std::unique_lock state(mutex_);
  assert(holder_ != std::this_thread::get_id());
  is_wanted_ = true;
  const bool is_ours = released_.wait_for(state, patience, [this] { return is_free(); });
  is_wanted_ = false;
  if (!is_ours) return {};
  holder_ = std::this_thread::get_id();
  return {*this, std::adopt_lock};
}

DrainLock::Guard DrainLock::lock_first() {
  for (;;) {
    if (Guard guard = lock_first(std::chrono::seconds(1))) return guard;
  }
}

}  // namespace utracefs::fs
