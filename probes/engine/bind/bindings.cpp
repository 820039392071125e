#include "probes/engine/bind/bindings.h"

#include <algorithm>

namespace utracefs::probes {
namespace {

using agent::ProbeRecord;

/// What a freed slot is marked with, so that a handler that meets one can say so.
constexpr std::uint32_t kPoison = 0x6b6b6b6b;
/// More rings than this cost more memory than they save contention.
constexpr std::uint32_t kMaxPoolRings = 16;

agent::QuickRecords quick_records(const Site& site) {
  constexpr int kMostBindings = 8;
  agent::QuickRecords quick{};
  int count = 0;
  for (const Binding* binding = site.newest; binding != nullptr; binding = binding->older) {
    if (++count > kMostBindings) return {};
    if (!binding->enabled) continue;
    std::uint32_t& offset = binding->probe->spec.on_return ? quick.at_return : quick.at_entry;
    if (offset != 0 || !binding->quick || binding->probe->capture_stack) return {};
    offset = binding->record.offset;
  }
  return quick;
}

}  // namespace

Bindings::Bindings(std::shared_ptr<SharedMemory> shared, Feed& feed, ThreadIds ids)
    : shared_(std::move(shared)),
      feed_(feed),
      ids_(std::move(ids)),
      records_(shared_->geometry.slots_offset(), shared_->geometry.control_size()),
      pools_(SlotCache::kMinSize, shared_->geometry.pools_size()) {}

ProbeRecord& Bindings::record_of(const Binding& binding) const {
  return *reinterpret_cast<ProbeRecord*>(shared_->control_region.bytes() + binding.record.offset);
}

agent::Pool Bindings::pool_of(const Binding& binding) const {
  return {shared_->pools() + binding.pool.offset, binding.pool_shape};
}

Result<void> Bindings::create_pool(Binding& binding, const FetchProgram& program) {
  const ProbeSpec& spec = binding.probe->spec;
  if (!spec.on_return || (spec.max_active == 0 && program.saved_count == 0)) return {};
  binding.pool_shape =
      agent::Pool::Shape::of(spec.max_active != 0 ? spec.max_active : kDefaultMaxActive,
                             sizeof(agent::Call) + program.saved_count * sizeof(std::uint64_t),
                             std::min(cpu_count(), kMaxPoolRings));
  auto slot = pools_.allocate(binding.pool_shape.size());
  if (!slot) {
    collect_pools();
    slot = pools_.allocate(binding.pool_shape.size());
  }
  if (!slot) return Error{ENOSPC, "the process has no room for more pools; try a lower maxactive"};
  binding.pool = *slot;
  std::memset(shared_->pools() + slot->offset, 0, binding.pool_shape.objects_offset());
  agent::Pool::create(shared_->pools() + slot->offset, binding.pool_shape);
  return {};
}

Result<std::unique_ptr<Binding>> Bindings::create(const std::shared_ptr<Registration>& probe,
                                                  Site& site, const FetchProgram& program) {
  const bool has_number = !free_numbers_.empty() || next_number_ < agent::kMaxBindings;
  const auto slot =
      has_number ? records_.allocate(sizeof(ProbeRecord) + program.bytes.size()) : std::nullopt;
  if (!slot) return Error{ENOSPC, "the process has no room for more probes"};
  auto binding = std::make_unique<Binding>();
  binding->probe = probe;
  binding->site = &site;
  binding->record = *slot;
  if (const auto pool = create_pool(*binding, program); !pool) {
    records_.free(*slot);
    return pool.error();
  }
  binding->quick = program.quick && binding->pool.size == 0 && shared_->control().use_tsc != 0;
  if (free_numbers_.empty()) {
    binding->number = next_number_++;
  } else {
    binding->number = free_numbers_.back();
    free_numbers_.pop_back();
    binding->inherited_misses = misses(*binding);
  }

  const Module& module = *site.map->module;
  module.placement->used = true;
  binding->source =
      std::make_unique<HitSource>(probe, module.remote(site.address), module.global(site.address));
  feed_.sources.set(binding->number, binding->source.get());

  ProbeRecord& record = record_of(*binding);
  record.magic = ProbeRecord::kLive;
  record.binding = binding->number;
  record.pool = binding->pool.offset;
  record.address = binding->source->address.value;
  record.fixed_size = static_cast<std::uint16_t>(probe->layout.fixed_size);
  record.op_count = static_cast<std::uint8_t>(probe->spec.args.size());
  record.saved_count = program.saved_count;
  record.mode = (probe->spec.on_return ? ProbeRecord::kOnReturn : 0) |
                (program.complex ? ProbeRecord::kComplex : 0);
  std::ranges::copy(program.bytes, reinterpret_cast<std::uint8_t*>(&record + 1));

  binding->older = std::exchange(site.newest, binding.get());
  if (binding->older != nullptr) binding->older->newer = binding.get();
  record.next = binding->older != nullptr ? binding->older->record.offset : 0;
  // Pairs with the acquire in the agent's for_each_record.
  shared_->control().records[site.index].store(slot->offset, std::memory_order_release);
  return binding;
}

void Bindings::update(const Binding& binding) const {
  std::atomic<std::uint8_t>& mode = record_of(binding).mode;
  const int kept =
      mode.load(std::memory_order_relaxed) & (ProbeRecord::kOnReturn | ProbeRecord::kComplex);
  mode.store(static_cast<std::uint8_t>(kept | (binding.enabled ? ProbeRecord::kEnabled : 0) |
                                       (binding.probe->capture_stack ? ProbeRecord::kStack : 0)),
             std::memory_order_release);
  update_site(*binding.site);
}

void Bindings::update_site(const Site& site) const {
  const bool active = site.users > (site.held_by_hook ? 1 : 0);
  const agent::QuickRecords quick = quick_records(site);
  agent::Control& control = shared_->control();
  control.quick[site.index].store(quick, std::memory_order_release);
  const bool is_quick = quick.at_entry != 0 || quick.at_return != 0;
  control.active[site.index].store(!active    ? agent::Control::kOff
                                   : is_quick ? agent::Control::kQuick
                                              : agent::Control::kFull,
                                   std::memory_order_release);
}

std::uint64_t Bindings::misses(const Binding& binding) const {
  const agent::BindingCounters& counters = shared_->data().counters[binding.number];
  return counters.missed + counters.dropped - binding.inherited_misses;
}

void Bindings::retire(std::unique_ptr<Binding> binding) {
  // Its own link stays, for a handler that is on it now.
  Site& site = *std::exchange(binding->site, nullptr);
  const std::uint32_t next = binding->older != nullptr ? binding->older->record.offset : 0;
  if (binding->older != nullptr) binding->older->newer = binding->newer;
  if (binding->newer != nullptr) {
    binding->newer->older = binding->older;
    record_of(*binding->newer).next.store(next, std::memory_order_release);
  } else {
    site.newest = binding->older;
    shared_->control().records[site.index].store(next, std::memory_order_release);
  }
  if (site.users > 0) update_site(site);
  if (binding->pool.size != 0) pool_of(*binding).close();
  retired_.push_back(std::move(binding));
}

void Bindings::forget_retired() {
  if (retired_.empty()) return;
  auto sources = std::make_unique<std::vector<std::unique_ptr<HitSource>>>();
  for (auto& binding : std::exchange(retired_, {})) {
    feed_.sources.set(binding->number, nullptr);
    sources->push_back(std::move(binding->source));
    binding->probe.reset();
    younger_.push_back(std::move(binding));
  }
  rcu::retire(std::move(sources));
  require_grace();
}

bool Bindings::start_grace() {
  if (in_grace_ || !std::exchange(grace_required_, false)) return false;
  older_.swap(younger_);
  in_grace_ = true;
  return true;
}

void Bindings::note_readers() {
  for (std::uint32_t slot = 0, used = shared_->slots_used(); slot < used; ++slot) {
    const std::uint64_t sequence = shared_->data().slots[slot].sequence.load();
    if (sequence % 2 != 0) readers_.push_back({slot, sequence});
  }
}

bool Bindings::readers_have_left() {
  const agent::Data& data = shared_->data();
  std::erase_if(readers_, [&](const Reader& reader) {
    return data.slots[reader.slot].sequence.load() != reader.sequence ||
           !ids_.is_alive(agent::Owner::tid(data.owners[reader.slot]));
  });
  return readers_.empty();
}

void Bindings::finish_grace() {
  for (auto& binding : std::exchange(older_, {})) {
    ProbeRecord& record = record_of(*binding);
    record.mode = 0;
    record.magic = kPoison;
    records_.free(binding->record);
    free_numbers_.push_back(binding->number);
    if (binding->pool.size == 0) continue;
    pool_of(*binding).retire();
    draining_.push_back(std::move(binding));
  }
  in_grace_ = false;
  ++grace_periods_ended_;
  collect_pools();
}

std::size_t Bindings::collect_pools() {
  std::erase_if(draining_, [this](const std::unique_ptr<Binding>& binding) {
    if (!pool_of(*binding).finished()) return false;
    pools_.free(binding->pool);
    return true;
  });
  return draining_.size();
}

}  // namespace utracefs::probes
