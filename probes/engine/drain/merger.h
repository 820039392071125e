#pragma once

#include <functional>
#include <mutex>

#include "probes/engine/drain/clock.h"
#include "probes/engine/drain/feed.h"

namespace utracefs::probes {

/// Delivers the hits of several feeds in time order. For one thread at a time.
class Merger {
 public:
  /// It keeps `last_look` as agent::Liveness describes it.
  Merger(HitConsumer& consumer, std::atomic<std::uint64_t>& last_look)
      : last_look_(last_look), batch_(consumer) {
    last_look_ = clock_.now();
  }

  bool uses_tsc() const { return clock_.uses_tsc(); }
  std::uint64_t tick_rate() const { return clock_.tick_rate(); }

  /// For any thread. The next run() reads it.
  void add(std::shared_ptr<Feed> feed);
  /// For a mark's action. It is dropped at the end of the run.
  void remove(const Feed& feed) { leaving_.push_back(&feed); }
  const std::vector<std::shared_ptr<Feed>>& feeds() const { return feeds_; }

  /// Has run() call `action` between the hits made before now and those made after. For any thread.
  void mark(std::function<void()> action);
  bool has_marks() const { return marks_waiting_ != 0; }

  /// Delivers the hits that were published before the call, or the first `most` of them. Returns
  /// how many. `on_begun` is called once it has looked at every feed, before any hit or action.
  std::size_t run(std::size_t most = SIZE_MAX, const std::function<void()>& on_begun = nullptr);

 private:
  struct Mark {
    std::uint64_t stamp;
    std::function<void()> action;
  };

  /// Returns false if the pass has had its fill of hits before it got there.
  bool merge_until(Feed::Pass& pass, std::uint64_t stamp);

  std::mutex marks_mutex_;
  std::vector<Mark> new_marks_;                   ///< Under `marks_mutex_`.
  std::vector<std::shared_ptr<Feed>> new_feeds_;  ///< Likewise.
  std::vector<std::shared_ptr<Feed>> feeds_;
  std::vector<const Feed*> leaving_;
  std::deque<Mark> marks_;
  std::atomic<std::size_t> marks_waiting_ = 0;
  std::atomic<std::uint64_t>& last_look_;  ///< Written under `marks_mutex_`.
  StampClock clock_;
  HitBatch batch_;
  Unwinder unwinder_;
  std::vector<Feed::Stream*> ready_;
  std::uint64_t last_time_ = 0;
};

}  // namespace utracefs::probes
