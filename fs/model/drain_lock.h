#pragma once

#include <atomic>
#include <cassert>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace utracefs::fs {

/// Guards whatever the drain touches. The drain holds it for one batch of hits at a time.
///
/// A busy drain would win a plain mutex back again and again, so here the strand goes first.
class DrainLock {
 public:
  /// Never call the engine, or wait, while holding one: the drain may be waiting for it.
  using Guard = std::unique_lock<DrainLock>;

  /// Waits behind lock_first().
  void lock();
  void unlock();
  /// Takes it as soon as it is free. The result owns nothing if `patience` runs out before that.
  Guard lock_first(std::chrono::microseconds patience);
  Guard lock_first();

  void assert_held() const { assert(holder_ == std::this_thread::get_id()); }

 private:
  bool is_free() const { return holder_ == std::thread::id(); }

  std::mutex mutex_;
  std::condition_variable released_;
  std::atomic<std::thread::id> holder_;  ///< Written under `mutex_`.
  bool is_wanted_ = false;               ///< Under `mutex_`.
};

}  // namespace utracefs::fs
