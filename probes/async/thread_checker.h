#pragma once

#include <atomic>
#include <cassert>
#include <thread>

namespace utracefs {

/// Asserts that an object is used by one thread only: the first to use it. Free in a release.
class ThreadChecker {
 public:
  void check() const { assert(is_owner()); }
  /// For what must never run on that thread.
  void check_elsewhere() const { assert(owner_ != std::this_thread::get_id()); }

 private:
  bool is_owner() const {
    std::thread::id owner;
    return owner_.compare_exchange_strong(owner, std::this_thread::get_id()) ||
           owner == std::this_thread::get_id();
  }

  mutable std::atomic<std::thread::id> owner_;
};

}  // namespace utracefs
