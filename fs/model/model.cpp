#include "fs/model/model.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "fs/model/call_records.h"

namespace utracefs::fs {

Model::Model(HitSource& source, std::uint32_t cpu_count) : source_(source), cpu_count_(cpu_count) {
  add_builtin_events(registry_);
  add_call_events(registry_);
  make_instance("");
}

Model::~Model() {
  const DrainLock::Guard guard(lock_);
  for (const auto& [name, instance] : instances_) instance->drop_hooks();
}

void Model::make_instance(std::string_view name) {
  instances_.emplace(name, std::make_shared<Instance>(*this, std::string(name)));
}

Result<void> Model::add_instance(std::string_view name) {
  lock_.assert_held();
  if (instances_.contains(name)) return Error{EEXIST, {}};
  if (instances_.size() > kMaxInstances) {
    top().error_log().add(
        fmt::format("There are too many instances: the limit is {}", kMaxInstances));
    return Error{ENOSPC, {}};
  }
  UTRACEFS_TRY(check_buffer_growth(TraceBuffer::kDefaultKilobytes * cpu_count_));
  make_instance(name);
  return {};
}

Result<void> Model::remove_instance(Instance& instance) {
  lock_.assert_held();
  if (instance.is_kept_by_hook()) return Error{EBUSY, {}};
  instance.dismantle();
  instances_.erase(instances_.find(instance.name()));
  on_removal();
  return {};
}

std::size_t Model::buffer_limit_kilobytes() {
  return static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)) / 2 / 1024;
}

Result<void> Model::check_buffer_growth(std::size_t kilobytes) const {
  lock_.assert_held();
  if (kilobytes == 0) return {};
  for (const auto& [name, instance] : instances_) kilobytes += instance->reserved_kilobytes();
  if (kilobytes <= buffer_limit_kilobytes()) return {};
  top().error_log().add(
      fmt::format("The buffers of all CPUs and instances may take at most {} KiB, half of memory",
                  buffer_limit_kilobytes()));
  return Error{ENOMEM, {}};
}

void Model::in_hit_order(std::function<void()> action) {
  strand_.check();
  source_.in_hit_order([this, action = std::move(action)] {
    const DrainLock::Guard guard(lock_);
    action();
  });
}

void Model::note_change(EventFile& file, std::optional<bool> enabled) {
  strand_.check();
  changes_.push_back({file.event().shared_from_this(), file.shared_from_this(), enabled});
}

Model::Events Model::publish_changes() {
  Events events;
  if (changes_.empty()) return events;
  events.reserve(changes_.size());
  for (Change& change : changes_) {
    change.is_active = change.file->active();
    if (!std::exchange(change.event->is_listed_as_changed_, true)) events.push_back(change.event);
  }
  for (const auto& event : events) event->is_listed_as_changed_ = false;
  in_hit_order([changes = std::exchange(changes_, {})] {
    for (const Change& change : changes) deliver(change);
  });
  return events;
}

void Model::deliver(const Change& change) {
  EventFile& file = *change.file;
  if (change.enabled) file.enabling_.deliver(*change.enabled);
  if (std::exchange(file.is_receiving_, change.is_active) == change.is_active) return;
  if (change.is_active) {
    change.event->receivers_.push_back(&file);
  } else {
    std::erase(change.event->receivers_, &file);
  }
}

DefinitionList Model::remove(std::span<Definition* const> definitions) {
  strand_.check();
  DefinitionList removed;
  std::vector<Instance*> stale;
  for (Definition* definition : definitions) {
    const Event& event = definition->event();
    if (event.busy()) break;
    registry_.remove(*definition, removed);
    if (event.registered()) continue;
    // Its id will be used again, so no buffer may keep a record of it.
    for (const auto& file : event.files()) {
      if (file->was_active() && std::ranges::count(stale, &file->instance()) == 0) {
        stale.push_back(&file->instance());
      }
    }
    if (registry_.group(event.group()) != nullptr) continue;
    for (const auto& [name, instance] : instances_) instance->group_filters.erase(event.group());
  }
  for (Instance* instance : stale) instance->forget_records_in_hit_order();
  if (!removed.empty()) on_removal();
  return removed;
}

void Model::announce_records() {
  lock_.assert_held();
  if (std::exchange(expects_records_, false)) on_records();
}

}  // namespace utracefs::fs
