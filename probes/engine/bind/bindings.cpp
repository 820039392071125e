#include "probes/engine/bind/bindings.h"

#include <algorithm>

#include "probes/engine/bind/sieve_program.h"
#include "probes/hit.h"

namespace utracefs::probes {
namespace {

using agent::ProbeRecord;

/// What a freed slot is marked with, so that a handler that meets one can say so.
constexpr std::uint32_t kPoison = 0x6b6b6b6b;
/// More rings than this cost more memory than they save contention.
constexpr std::uint32_t kMaxPoolRings = 16;

bool is_timed(const HitSpec& spec, const FetchProgram& fetches) {
  return spec.max_active == 0 && fetches.saves_only_stamp;
}

agent::Pool::Shape pool_shape(const HitSpec& spec, const FetchProgram& fetches) {
  if (!spec.on_return || (spec.max_active == 0 && fetches.saved_count == 0)) return {};
  if (is_timed(spec, fetches)) return {};
  return agent::Pool::Shape::of(spec.max_active != 0 ? spec.max_active : kDefaultMaxActive,
                                sizeof(agent::Call) + fetches.saved_count * sizeof(std::uint64_t),
                                std::min(cpu_count(), kMaxPoolRings));
}

/// Takes over the types that the probe's study has settled since it was registered.
Result<void> take_types(Probe& probe) {
  if (!probe.spec.study || !has_open_types(probe.spec.args)) return {};
  HitSpec typed = probe.spec;
  typed.args = typed.study->args();
  UTRACEFS_TRY(lay_out(typed));
  if (typed.on_typed) UTRACEFS_TRY((*typed.on_typed)(typed.args));
  Result<DataLayout> layout = lay_out(typed);
  UTRACEFS_TRY(layout);
  probe.form->layout = *std::move(layout);
  probe.spec = std::move(typed);
  return {};
}

Result<ImageAddress> counter_of(const Probe& probe, const Binary& binary, ImageAddress site) {
  if (probe.spec.study) return probe.spec.study->semaphore(binary, site);
  const Image& image = *binary.image;
  const auto* file = std::get_if<FileLocation>(&probe.location);
  if (file == nullptr || file->counter_offset == 0) return ImageAddress{};
  const auto address = image.address_of_offset(file->counter_offset);
  if (!address || !image.code(*address).empty()) {
    return Error{EINVAL, "its reference counter is not in the file's data"};
  }
  return *address;
}

}  // namespace

Result<std::shared_ptr<Bindings>> Bindings::create(agent::Geometry geometry, bool quick) {
  auto region =
      SharedRegion::create("utracefs-records", geometry.control_size() - geometry.records_offset(),
                           SharedRegion::Access::kOthersRead);
  UTRACEFS_TRY(region);
  return std::shared_ptr<Bindings>(
      new Bindings(std::make_shared<RecordStore>(*std::move(region), geometry), quick));
}

Result<std::shared_ptr<FileBindings>> Bindings::own_file(std::shared_ptr<Binary> binary) const {
  return FileBindings::create(store_, std::move(binary));
}

Result<std::shared_ptr<FileBindings>> Bindings::shared_file(const std::shared_ptr<Binary>& binary,
                                                            const Files& taken) {
  for (auto [entry, end] = shared_files_.equal_range(binary.get()); entry != end; ++entry) {
    auto file = entry->second.lock();
    if (file && std::ranges::find(taken, file) == taken.end()) return file;
  }
  if (shared_files_.size() > 2 * files_when_pruned_) {
    std::erase_if(shared_files_, [](const auto& entry) { return entry.second.expired(); });
    files_when_pruned_ = shared_files_.size();
  }
  auto file = own_file(binary);
  if (file) shared_files_.emplace(binary.get(), *file);
  return file;
}

bool Bindings::has_fetches(const Binding& binding, const FetchProgram& fetches) const {
  const auto* stored = &store_->at<std::uint8_t>(binding.record.offset + sizeof(ProbeRecord));
  return sizeof(ProbeRecord) + fetches.bytes.size() <= binding.record.size &&
         std::equal(fetches.bytes.begin(), fetches.bytes.end(), stored);
}

Result<Bindings::Pointer> Bindings::bind(Probe& probe, ProgramAddress site, const Program& program,
                                         const Files& files) {
  if (probe.spec.on_return) UTRACEFS_TRY(check_return_probe(site, program));
  UTRACEFS_TRY(take_types(probe));
  const std::shared_ptr<FileBindings>& file = files[site.module];
  Files anchors;
  const auto fetches = compile_fetches(probe.spec, site, program, [&](std::uint32_t module) {
    if (module != site.module) anchors.push_back(files[module]);
    return files[module]->number();
  });
  UTRACEFS_TRY(fetches);
  for (Binding* binding : probe.bindings) {
    if (binding->file != file || binding->site->address != site.address ||
        !has_fetches(*binding, *fetches)) {
      continue;
    }
    ++binding->programs;
    return binding->shared_from_this();
  }
  auto added = add(probe, file, file->sites().at(site.address), *fetches);
  if (added && !anchors.empty()) (*added)->anchors = std::make_unique<Files>(std::move(anchors));
  return added;
}

Result<Bindings::Pointer> Bindings::add(Probe& probe, const std::shared_ptr<FileBindings>& file,
                                        Site& site, const FetchProgram& fetches) {
  const auto counter = counter_of(probe, file->sites().binary(), site.address);
  UTRACEFS_TRY(counter);
  UTRACEFS_TRY(file->reserve_list(site));
  const auto slot = store_->allocate(sizeof(ProbeRecord) + fetches.bytes.size());
  UTRACEFS_TRY(slot);
  const std::optional<std::uint32_t> number = store_->binding_numbers.take();
  if (!number) {
    store_->slots.free(*slot);
    return no_room_for_probes();
  }

  auto binding = std::make_shared<Binding>();
  binding->owner = this;
  binding->probe_id = probe.id;
  binding->probe = &probe;
  binding->file = file;
  binding->site = &site;
  binding->number = *number;
  binding->programs = 1;
  binding->record = *slot;
  binding->source = std::make_unique<HitSource>(probe.form, file->number(), site.address);
  binding->pool_shape = pool_shape(probe.spec, fetches);
  binding->counter = *counter;
  binding->on_return = probe.spec.on_return;
  // A summed probe reads the stack pointer, which the shortcut saves only for such a one.
  const bool is_quick = fetches.quick || (probe.spec.sum_tag != 0 && !fetches.complex);
  binding->quick = quick_ && is_quick && binding->pool_shape.objects == 0;
  sources_->set(*number, binding->source.get());

  auto& record = store_->at<ProbeRecord>(slot->offset);
  record.magic = ProbeRecord::kLive;
  record.binding = *number;
  record.file = file->number();
  record.address = site.address.value;
  record.fixed_size = static_cast<std::uint16_t>(probe.form->layout.fixed_size);
  record.op_count = static_cast<std::uint8_t>(probe.spec.args.size());
  record.saved_count = fetches.saved_count;
  record.sum_tag = probe.spec.sum_tag;
  record.mode = (binding->on_return ? ProbeRecord::kOnReturn : 0) |
                (probe.spec.sum_tag != 0 ? ProbeRecord::kSummed : 0) |
                (is_timed(probe.spec, fetches) ? ProbeRecord::kTimed : 0) |
                (fetches.complex ? ProbeRecord::kComplex : 0) |
                (binding->pool_shape.objects != 0 ? ProbeRecord::kPooled : 0);
  std::ranges::copy(fetches.bytes, reinterpret_cast<std::uint8_t*>(&record + 1));
  set_sieve(*binding);
  file->link(*binding);
  probe.bindings.push_back(binding.get());
  set_mode(*binding, probe.enabled);
  return binding;
}

void Bindings::set_mode(Binding& binding, bool enabled) const {
  std::atomic<std::uint8_t>& mode = store_->at<ProbeRecord>(binding.record.offset).mode;
  const int kept =
      mode.load(std::memory_order_relaxed) & ~(ProbeRecord::kEnabled | ProbeRecord::kStack);
  mode.store(static_cast<std::uint8_t>(kept | (enabled ? ProbeRecord::kEnabled : 0) |
                                       (binding.probe->capture_stack ? ProbeRecord::kStack : 0)),
             std::memory_order_release);
  if (std::exchange(binding.enabled, enabled) == enabled) return;
  if (enabled) {
    binding.file->sites().acquire(*binding.site);
  } else {
    binding.file->sites().release(*binding.site);
  }
}

void Bindings::update(const Probe& probe) {
  for (Binding* binding : probe.bindings) binding->owner->set_mode(*binding, probe.enabled);
}

void Bindings::set_sieve(Binding& binding) {
  if (binding.sieve) retired_.sieves.push_back(std::move(binding.sieve));
  const Probe& probe = *binding.probe;
  auto& record = store_->at<ProbeRecord>(binding.record.offset);
  std::uint32_t offset = 0;
  if (probe.sieve) {
    const std::shared_ptr<SieveForm> form = sources_->sieves.add(probe.sieve);
    const auto steps =
        compile_sieve(*probe.sieve, {record, probe.form->layout, form->serial, probe.tick_rate});
    const auto slot =
        steps.empty() ? std::nullopt : store_->slots.allocate(std::span(steps).size_bytes());
    if (slot) {
      std::ranges::copy(steps, &store_->at<agent::SieveStep>(slot->offset));
      binding.sieve = std::make_unique<BoundSieve>(BoundSieve{this, binding.file, form, *slot});
      offset = slot->offset;
    } else {
      sources_->sieves.remove(*form);
    }
  }
  record.sieve.store(offset, std::memory_order_release);  // pairs with the acquire in a handler
}

bool Bindings::update_sieves(const Probe& probe) {
  bool has_retired = false;
  for (Binding* binding : probe.bindings) {
    has_retired = has_retired || binding->sieve;
    binding->owner->set_sieve(*binding);
  }
  return has_retired;
}

void Bindings::unlink(Binding& binding) {
  set_mode(binding, false);
  binding.file->unlink(binding);
  binding.probe = nullptr;
  if (binding.sieve) retired_.sieves.push_back(std::move(binding.sieve));
  retired_.bindings.push_back(binding.shared_from_this());
}

void Bindings::retire(Probe& probe) {
  for (Binding* binding : std::exchange(probe.bindings, {})) binding->owner->unlink(*binding);
}

void Bindings::release(Binding& binding) {
  if (--binding.programs > 0 || binding.probe == nullptr) return;
  std::erase(binding.probe->bindings, &binding);
  unlink(binding);
}

void Bindings::move_retired_to(Retired& batch) {
  Retired taken = std::exchange(retired_, {});
  std::ranges::move(taken.bindings, std::back_inserter(batch.bindings));
  std::ranges::move(taken.sieves, std::back_inserter(batch.sieves));
}

void Bindings::forget_hits(std::span<const Pointer> retired) {
  if (retired.empty()) return;
  auto sources = std::make_unique<std::vector<std::unique_ptr<HitSource>>>();
  for (const Pointer& binding : retired) {
    binding->owner->sources_->set(binding->number, nullptr);
    sources->push_back(std::move(binding->source));
  }
  rcu::retire(std::move(sources));
}

void Bindings::free(const BoundSieve& retired) {
  retired.owner->sources_->sieves.remove(*retired.form);
  retired.owner->store_->slots.free(retired.steps);
}

void Bindings::free(const Binding& retired) {
  RecordStore& store = *retired.owner->store_;
  auto& record = store.at<ProbeRecord>(retired.record.offset);
  record.mode = 0;
  record.magic = kPoison;
  store.slots.free(retired.record);
  store.binding_numbers.give_back(retired.number);
}

}  // namespace utracefs::probes
