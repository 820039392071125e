#pragma once

#include <atomic>
#include <functional>
#include <memory>

/// liburcu, for tables that the strand writes and the drain reads.
namespace utracefs::rcu {

/// Whatever was read through an RCU pointer stays valid for this object's life. May be nested.
class ReadSection {
 public:
  ReadSection();
  ~ReadSection();
  ReadSection(const ReadSection&) = delete;
  ReadSection& operator=(const ReadSection&) = delete;
};

/// Calls `reclaim` on liburcu's thread once every current ReadSection has ended (`call_rcu`).
void defer(std::function<void()> reclaim);

/// Waits until every current ReadSection has ended. Not for use inside one.
void synchronize();

/// Waits for everything deferred so far. Not for use inside a ReadSection.
void barrier();

/// Destroys `object` once no reader can see it.
template <typename T>
void retire(std::unique_ptr<T> object) {
  if (object) defer([unlinked = object.release()] { delete unlinked; });
}

/// Owns an object that one writer replaces while readers use it without a lock.
template <typename T>
class Pointer {
 public:
  Pointer() = default;
  Pointer(const Pointer&) = delete;
  Pointer& operator=(const Pointer&) = delete;
  /// The owner must itself be out of every reader's reach by now.
  ~Pointer() { delete object_.load(std::memory_order_relaxed); }

  /// For the writer, or inside a ReadSection.
  T* get() const { return object_.load(std::memory_order_acquire); }  // pairs with publish
  void publish(std::unique_ptr<T> next) {
    retire(std::unique_ptr<T>(object_.exchange(next.release(), std::memory_order_acq_rel)));
  }

 private:
  std::atomic<T*> object_ = nullptr;
};

}  // namespace utracefs::rcu
