#include "probes/engine/bind/file_bindings.h"

namespace utracefs::probes {
namespace {

/// Linux runs the return probes on a symbol oldest first, and all others newest first. For a probe
/// on a file, what counts is when it was enabled.
bool goes_oldest_first(const Binding& binding) {
  return binding.on_return && !std::holds_alternative<FileLocation>(binding.probe->location);
}

std::uint64_t age_rank(const Binding& binding) {
  const Probe& probe = *binding.probe;
  return std::holds_alternative<FileLocation>(probe.location)
             ? probe.enabled_at
             : static_cast<std::uint64_t>(probe.id);
}

}  // namespace

Result<std::shared_ptr<FileBindings>> FileBindings::create(std::shared_ptr<RecordStore> store,
                                                           std::shared_ptr<Binary> binary) {
  const std::optional<std::uint32_t> number = store->file_numbers.take();
  if (!number) {
    return Error{ENOSPC, "the targets have over " + std::to_string(agent::kMaxFiles) +
                             " different files loaded"};
  }
  return std::shared_ptr<FileBindings>(
      new FileBindings(std::move(store), std::move(binary), *number));
}

FileBindings::~FileBindings() {
  for (const SlotCache::Slot slot : list_slots_) store_->slots.free(slot);
  store_->file_numbers.give_back(number_);
}

const std::vector<Site*>& FileBindings::hooks() {
  if (hooks_) return *hooks_;
  hooks_.emplace();
  for (const HookSite& hook : sites_.binary().hooks.sites) {
    Site& site = sites_.at(hook.address);
    site.hook = hook.hook;
    sites_.acquire(site);
    hooks_->push_back(&site);
  }
  return *hooks_;
}

std::uint32_t FileBindings::list_offset(const Site& site) const {
  if (site.number / kListsPerSlot >= list_slots_.size()) return 0;
  return list_slots_[site.number / kListsPerSlot].offset +
         site.number % kListsPerSlot * static_cast<std::uint32_t>(sizeof(std::uint32_t));
}

Result<void> FileBindings::reserve_list(const Site& site) {
  while (list_offset(site) == 0) {
    const auto slot = store_->allocate(SlotCache::kMinSize);
    UTRACEFS_TRY(slot);
    list_slots_.push_back(*slot);
  }
  lists_.resize(list_slots_.size() * kListsPerSlot);
  return {};
}

void FileBindings::join(const Site& site, Binding* before, Binding* after) {
  List& list = lists_[site.number];
  (before != nullptr ? before->next : list.first) = after;
  (after != nullptr ? after->previous : list.last) = before;
  std::atomic<std::uint32_t>& word =
      before != nullptr ? store_->at<agent::ProbeRecord>(before->record.offset).next
                        : store_->at<std::atomic<std::uint32_t>>(list_offset(site));
  // Pairs with the acquire in the agent's for_each_record.
  word.store(after != nullptr ? after->record.offset : 0, std::memory_order_release);
}

void FileBindings::link(Binding& binding) {
  const List& list = lists_[binding.site->number];
  const bool from_end = goes_oldest_first(binding);
  const auto is_newer = [&](const Binding* other) {
    return other != nullptr && goes_oldest_first(*other) == from_end &&
           age_rank(*other) > age_rank(binding);
  };
  Binding* before = from_end ? list.last : nullptr;
  Binding* after = from_end ? nullptr : list.first;
  while (from_end && is_newer(before)) after = std::exchange(before, before->previous);
  while (!from_end && is_newer(after)) before = std::exchange(after, after->next);
  join(*binding.site, &binding, after);
  join(*binding.site, before, &binding);
}

void FileBindings::unlink(Binding& binding) { join(*binding.site, binding.previous, binding.next); }

}  // namespace utracefs::probes
