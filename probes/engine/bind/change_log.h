#pragma once

#include <cstdint>
#include <deque>

namespace utracefs::probes {

/// The latest changes to something that has many followers, each of which reads at its own pace.
/// So a change costs the same however many there are.
template <typename Change>
class ChangeLog {
 public:
  /// A follower's place. At first it has missed everything.
  class Cursor {
    friend class ChangeLog;
    std::uint64_t next_ = 0;
  };

  /// Only the last `kept` changes are sure to stay. Past some such number, a follower is better
  /// off looking at the whole.
  void add(Change change, std::size_t kept) {
    changes_.push_back(change);
    for (; changes_.size() > kept; ++first_) changes_.pop_front();
  }

  bool has_news(Cursor cursor) const { return cursor.next_ != first_ + changes_.size(); }

  /// Calls `visit` with each change since `cursor`, and moves that to the end. Returns false
  /// instead of visiting if some have been forgotten.
  template <typename Visit>
  bool read(Cursor& cursor, Visit visit) const {
    const std::uint64_t from = cursor.next_;
    cursor.next_ = first_ + changes_.size();
    if (from < first_) return false;
    for (std::size_t i = from - first_; i < changes_.size(); ++i) visit(changes_[i]);
    return true;
  }

 private:
  std::deque<Change> changes_;
  std::uint64_t first_ = 1;
};

}  // namespace utracefs::probes
