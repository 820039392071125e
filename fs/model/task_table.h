#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

namespace utracefs::fs {

/// The names of the threads seen most recently, for printing their records later.
class TaskTable {
 public:
  static constexpr std::size_t kDefaultCapacity = 8192;
  static constexpr std::size_t kMaxCapacity = 32768;

  struct Entry {
    std::string name;
    pid_t pid = 0;
  };

  void remember(pid_t tid, pid_t pid, std::string_view name);
  /// The same, but costs next to nothing if the thread is known, and then keeps its name.
  void keep(pid_t tid, pid_t pid, std::string_view name) {
    if (recent(tid) != tid) remember(tid, pid, name);
  }
  const Entry* find(pid_t tid) const;
  /// "<...>" for a thread that is not known.
  std::string_view name(pid_t tid) const;

  /// Oldest first.
  const std::deque<pid_t>& tids() const { return order_; }
  std::size_t capacity() const { return capacity_; }
  void set_capacity(std::size_t capacity);

 private:
  pid_t& recent(pid_t tid) { return recent_[static_cast<std::size_t>(tid) % recent_.size()]; }
  void evict();

  std::size_t capacity_ = kDefaultCapacity;
  std::unordered_map<pid_t, Entry> entries_;
  std::deque<pid_t> order_;
  std::array<pid_t, 1024> recent_{};  ///< Some of those that have an entry.
};

}  // namespace utracefs::fs
