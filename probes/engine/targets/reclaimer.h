#pragma once

#include "probes/engine/targets/debouncer.h"
#include "probes/engine/targets/target_set.h"

namespace utracefs::probes {

/// Does in batches what disable and unregister leave undone: it is the optimizer, which restores
/// code, and the collector, which waits for grace periods and frees slots.
///
/// Each request postpones the batch, so a burst of any size costs one pass over the code and one
/// grace period. Grace periods are per target: a stuck thread holds up only its own process.
class Reclaimer {
 public:
  Reclaimer(Context& context, TargetSet& targets, Drain& drain);

  void schedule() { debouncer_.request(); }
  /// `reclaimed` is called once no hit can carry the cookies of those `count` probes.
  void add(std::size_t count, Loop::Task reclaimed);
  /// Runs a batch now, and calls `done` when it and all before it are complete.
  void synchronize(Loop::Task done);
  /// The unregistered probes that are not yet freed everywhere.
  std::uint64_t pending() const;

 private:
  struct Waiter {
    std::shared_ptr<Target> target;
    std::uint64_t grace_periods;  ///< How many of the target's must have ended.
    Loop::Task done;
  };

  /// Callbacks that wait for liburcu.
  struct Batch {
    std::uint64_t probes;
    std::vector<Loop::Task> callbacks;
  };

  void run_batch(Loop::Task done);
  void release_cookies(Loop::Task done);
  void finish_oldest_batch();
  void start_grace_periods();
  void poll();

  Context& context_;
  TargetSet& targets_;
  Drain& drain_;
  Debouncer debouncer_;
  Timer poll_timer_;
  std::chrono::microseconds poll_period_{};
  std::vector<Loop::Task> callbacks_;
  std::uint64_t unbatched_ = 0;
  std::uint64_t in_rcu_ = 0;
  std::deque<Batch> batches_;
  std::vector<Waiter> waiters_;
  /// Callbacks that come back from liburcu after this object has gone are dropped.
  std::shared_ptr<Reclaimer*> self_ = std::make_shared<Reclaimer*>(this);
};

}  // namespace utracefs::probes
