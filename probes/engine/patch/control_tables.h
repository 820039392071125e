#pragma once

#include <unordered_map>

#include "probes/engine/bind/program_probes.h"

namespace utracefs::probes {

/// What one target's handlers look up in its control region: the shared records that count for it,
/// those of each of its sites, and its own pools.
class ControlTables {
 public:
  struct Pool {
    SlotCache::Slot slot;
    agent::Pool::Shape shape;
  };

  explicit ControlTables(std::shared_ptr<SharedMemory> shared)
      : shared_(std::move(shared)),
        pool_slots_(SlotCache::kMinSize, shared_->geometry.pools_size()) {}

  void set_bias(const FileBindings& file, std::uint64_t bias) const {
    shared_->control().biases[file.number()] = bias;
  }
  void set_site(std::uint32_t index, const ProgramProbes::SiteUse& use) const;
  /// If that record is one of the site's quick ones, its hits go through its list instead.
  void forget_quick_record(std::uint32_t index, std::uint32_t record) const;

  std::uint32_t binding_limit() const { return static_cast<std::uint32_t>(admitted_.size()); }
  /// For a binding that needs no pool.
  void admit(std::uint32_t binding) { set_admitted(binding, agent::Control::kAdmitted); }
  Result<void> admit_with_pool(const Binding& binding);
  /// Its pool stays, in case it is admitted again.
  void dismiss(std::uint32_t binding) { set_admitted(binding, 0); }

  /// For a retired binding. Give the pool to retire_pool() after a grace period.
  std::optional<Pool> close_pool(std::uint32_t binding);
  void retire_pool(Pool pool);
  bool has_draining_pools() const { return !draining_.empty(); }
  /// Frees the retired pools whose last call has come back, and returns how many still wait.
  std::size_t collect_pools();

 private:
  agent::Pool open(Pool pool) const { return {shared_->pools() + pool.slot.offset, pool.shape}; }
  void set_admitted(std::uint32_t binding, std::uint32_t value);

  std::shared_ptr<SharedMemory> shared_;
  /// A copy, since reading the region's would commit its pages.
  std::vector<bool> admitted_;
  SlotCache pool_slots_;
  std::unordered_map<std::uint32_t, Pool> pools_;
  std::vector<Pool> draining_;
};

}  // namespace utracefs::probes
