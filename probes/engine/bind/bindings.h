#pragma once

#include "probes/engine/bind/fetch_program.h"
#include "probes/engine/bind/slot_cache.h"
#include "probes/engine/drain/feed.h"
#include "probes/engine/patch/site_map.h"

namespace utracefs::probes {

/// One probe at one site of one target.
struct Binding {
  std::shared_ptr<Registration> probe;
  std::unique_ptr<HitSource> source;
  Site* site = nullptr;
  Binding* newer = nullptr;  ///< The site's list, as in the control region.
  Binding* older = nullptr;
  std::uint32_t number = 0;
  SlotCache::Slot record;
  SlotCache::Slot pool;  ///< Of size 0 if there is none.
  agent::Pool::Shape pool_shape{};
  std::uint64_t inherited_misses = 0;  ///< Of earlier bindings with its number.
  RemoteAddress counter;               ///< See FileLocation.
  bool enabled = false;
  bool quick = false;  ///< Whether it suits QuickRecords, stacks aside.
};

/// One target's ProbeRecords: publishes them, and frees them once no handler can be reading them.
///
/// A retired binding joins the younger of two dirty generations. A grace period covers the whole
/// of the older one, while more go on joining the younger.
class Bindings {
 public:
  Bindings(std::shared_ptr<SharedMemory> shared, Feed& feed, ThreadIds ids);

  /// The binding starts disabled.
  Result<std::unique_ptr<Binding>> create(const std::shared_ptr<Registration>& probe, Site& site,
                                          const FetchProgram& program);
  /// Brings the record in line with `binding.enabled` and its probe, and its site's flag with
  /// the number of its users.
  void update(const Binding& binding) const;
  std::uint64_t misses(const Binding& binding) const;
  /// Unlinks a disabled binding. Its hits are still delivered, until forget_retired().
  void retire(std::unique_ptr<Binding> binding);

  /// After a flush: from now on, hits of the retired bindings are thrown away.
  void forget_retired();
  void require_grace() { grace_required_ = true; }
  /// Ends a generation, unless a grace period is under way. Follow it with a barrier in the
  /// targets, and then with note_readers().
  bool start_grace();
  void note_readers();
  /// Whether every thread that was then in a handler has left it or died.
  bool readers_have_left();
  /// After that and a flush: frees the older generation.
  void finish_grace();

  std::uint64_t grace_periods_ended() const { return grace_periods_ended_; }
  /// How many must have ended before all that has been forgotten so far is freed.
  std::uint64_t grace_periods_needed() const {
    return grace_periods_ended_ + (in_grace_ ? 1 : 0) + (grace_required_ ? 1 : 0);
  }
  bool in_grace() const { return in_grace_; }
  bool has_retired() const { return !retired_.empty(); }
  std::size_t unfreed() const { return retired_.size() + younger_.size() + older_.size(); }
  /// Frees the pools whose last call has come back, and returns how many still wait.
  std::size_t collect_pools();

 private:
  struct Reader {
    std::uint32_t slot;
    std::uint64_t sequence;
  };

  agent::ProbeRecord& record_of(const Binding& binding) const;
  agent::Pool pool_of(const Binding& binding) const;
  void update_site(const Site& site) const;
  Result<void> create_pool(Binding& binding, const FetchProgram& program);

  std::shared_ptr<SharedMemory> shared_;
  Feed& feed_;
  ThreadIds ids_;
  SlotCache records_;
  SlotCache pools_;
  std::vector<std::uint32_t> free_numbers_;
  std::uint32_t next_number_ = 0;

  std::vector<std::unique_ptr<Binding>> retired_;
  std::vector<std::unique_ptr<Binding>> younger_;
  std::vector<std::unique_ptr<Binding>> older_;
  std::vector<std::unique_ptr<Binding>> draining_;  ///< Only their pools remain.
  bool grace_required_ = false;
  bool in_grace_ = false;
  std::uint64_t grace_periods_ended_ = 0;
  std::vector<Reader> readers_;
};

}  // namespace utracefs::probes
