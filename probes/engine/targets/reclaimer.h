#pragma once

#include "probes/engine/targets/debouncer.h"
#include "probes/engine/targets/target_set.h"

namespace utracefs::probes {

/// Does in batches what disable and unregister leave undone: it is the optimizer, which restores
/// code, and the collector, which waits for a grace period and frees records.
///
/// Each request postpones the batch, so a burst of any size costs one pass over the code and one
/// grace period. A stuck thread holds back only the records of the files that its process has.
class Reclaimer {
 public:
  Reclaimer(Context& context, TargetSet& targets);
  ~Reclaimer();
  Reclaimer(const Reclaimer&) = delete;
  Reclaimer& operator=(const Reclaimer&) = delete;

  /// There is code to restore, or there are bindings to free. This postpones no batch.
  void schedule() {
    if (!debouncer_.is_due()) debouncer_.request();
  }
  /// A probe has been disabled or unregistered.
  void note_change();
  /// The probes are disabled. `reclaimed` is called once no hit can carry the cookies of those
  /// probes, which are then destroyed.
  void add(std::vector<std::unique_ptr<Probe>> probes, Loop::Task reclaimed);
  /// Runs a batch now, and ends when it and all before it are complete.
  Job<> synchronize();
  /// A grace period alone: it restores and frees nothing.
  Job<> await_handlers();
  /// The unregistered probes that are not yet freed everywhere.
  std::uint64_t pending() const { return pending_; }

 private:
  /// Whether a batch waits for every handler that is running, even with nothing to free.
  enum class Wait : std::uint8_t { kForRecords, kForAll };

  struct Batch {
    std::vector<std::unique_ptr<Probe>> probes;
    std::vector<Loop::Task> callbacks;
    Bindings::Retired retired;
    Wait wait = Wait::kForRecords;
    Latch restored;
    Latch called_back;
    Latch complete;
  };
  /// A process that a grace period waits for.
  struct Laggard {
    TargetSet::Holder holder;
    std::weak_ptr<Target> target;
    std::vector<ControlTables::Pool> pools;
  };

  Job<> start_timers();
  void start_batch(Wait wait);
  Job<> run(std::shared_ptr<Batch> batch);
  Job<> count_restores(std::vector<std::shared_ptr<const Target::Round>> rounds, Latch restored);
  Job<> collect(Batch& batch);
  Job<std::vector<Laggard>> start_grace_period(const Batch& batch);
  Job<> release_cookies(Batch& batch);
  Job<> call_back(std::vector<Loop::Task> callbacks, Latch restored, Latch done);
  /// Frees the records that none of `laggards` can be reading.
  static void free_records(Batch& batch, std::span<const Laggard> laggards);

  Context& context_;
  TargetSet& targets_;
  Debouncer debouncer_;
  Debouncer switch_off_;
  bool probes_changed_ = false;
  bool timers_are_due_ = false;
  std::shared_ptr<Batch> next_ = std::make_shared<Batch>();
  std::vector<Latch> running_;
  std::uint64_t pending_ = 0;
};

}  // namespace utracefs::probes
