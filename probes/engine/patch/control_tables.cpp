#include "probes/engine/patch/control_tables.h"

namespace utracefs::probes {

void ControlTables::set_site(std::uint32_t index, const ProgramProbes::SiteUse& use) const {
  agent::Control& control = shared_->control();
  control.lists[index].store(use.list, std::memory_order_release);
  control.quick[index].store(use.quick, std::memory_order_release);
  const bool is_quick = use.quick.at_entry != 0 || use.quick.at_return != 0;
  control.active[index].store(use.probes == 0 ? agent::Control::kOff
                              : is_quick      ? agent::Control::kQuick
                                              : agent::Control::kFull,
                              std::memory_order_release);
}

void ControlTables::forget_quick_record(std::uint32_t index, std::uint32_t record) const {
  std::atomic<agent::QuickRecords>& quick = shared_->control().quick[index];
  const agent::QuickRecords now = quick.load(std::memory_order_relaxed);
  if (now.at_entry == record || now.at_return == record) quick.store({}, std::memory_order_release);
}

void ControlTables::set_admitted(std::uint32_t binding, std::uint32_t value) {
  if (value == 0 && (binding >= admitted_.size() || !admitted_[binding])) return;
  if (binding >= admitted_.size())
    admitted_.resize(std::max<std::size_t>(binding + 1, 2 * admitted_.size()));
  admitted_[binding] = value != 0;
  // Releases a new pool to the acquire in the agent's for_each_record.
  shared_->control().admitted[binding].store(value, std::memory_order_release);
}

Result<void> ControlTables::admit_with_pool(const Binding& binding) {
  auto pool = pools_.find(binding.number);
  if (pool == pools_.end()) {
    const agent::Pool::Shape shape = binding.pool_shape;
    auto slot = pool_slots_.allocate(shape.size());
    if (!slot) {
      collect_pools();
      slot = pool_slots_.allocate(shape.size());
    }
    if (!slot) {
      return Error{ENOSPC, "the process has no room for more pools; try a lower maxactive"};
    }
    std::memset(shared_->pools() + slot->offset, 0, shape.objects_offset());
    agent::Pool::create(shared_->pools() + slot->offset, shape);
    pool = pools_.emplace(binding.number, Pool{*slot, shape}).first;
  }
  set_admitted(binding.number, pool->second.slot.offset);
  return {};
}

std::optional<ControlTables::Pool> ControlTables::close_pool(std::uint32_t binding) {
  const auto pool = pools_.extract(binding);
  if (pool.empty()) return std::nullopt;
  open(pool.mapped()).close();
  return pool.mapped();
}

void ControlTables::retire_pool(Pool pool) {
  open(pool).retire();
  draining_.push_back(pool);
}

std::size_t ControlTables::collect_pools() {
  std::erase_if(draining_, [this](Pool pool) {
    if (!open(pool).finished()) return false;
    pool_slots_.free(pool.slot);
    return true;
  });
  return draining_.size();
}

}  // namespace utracefs::probes
