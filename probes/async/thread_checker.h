#pragma once

#include <atomic>
#include <cassert>
#include <thread>
#include <utility>

namespace utracefs {

/// Asserts that an object is used by one thread only: the first to use it. Free in a release.
class ThreadChecker {
 public:
  /// While it lives, the calling thread counts as another.
  class ActingAs {
   public:
    explicit ActingAs(std::thread::id other) : before_(std::exchange(identity(), other)) {}
    ~ActingAs() { identity() = before_; }
    ActingAs(const ActingAs&) = delete;
    ActingAs& operator=(const ActingAs&) = delete;

   private:
    std::thread::id before_;
  };

  void check() const { assert(is_owner()); }
  /// For what must never run on that thread.
  void check_elsewhere() const { assert(owner_ != identity()); }

 private:
  static std::thread::id& identity() {
    thread_local std::thread::id id = std::this_thread::get_id();
    return id;
  }
  bool is_owner() const {
    std::thread::id owner;
    return owner_.compare_exchange_strong(owner, identity()) || owner == identity();
  }

  mutable std::atomic<std::thread::id> owner_;
};

}  // namespace utracefs
