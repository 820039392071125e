#include "fs/model/registry.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace utracefs::fs {

Result<void> Registry::add(std::shared_ptr<Event> event, std::shared_ptr<Definition> definition) {
  const auto next = index_.lower_bound(event.get());
  if (next != index_.end() && !index_.key_comp()(event.get(), *next)) {
    return Error{EEXIST, "Given group/event name is already used by another event"};
  }
  if (events_.size() >= kMaxEvents) {
    return Error{ENOSPC, fmt::format("There are too many events: the limit is {}", kMaxEvents)};
  }
  auto id = static_cast<std::uint16_t>(std::max<std::size_t>(by_id_.size(), kFirstDynamicId));
  if (!free_ids_.empty()) {
    id = free_ids_.front();
    free_ids_.pop_front();
  }
  event->position_ = events_.insert(events_.end(), event.get());
  event->position_in_index_ = index_.insert(next, event.get());
  append(*event, std::move(definition));
  link(std::move(event), id);
  return {};
}

void Registry::append(Event& event, std::shared_ptr<Definition> definition) {
  Definition& added = *definition;
  added.event_ = event.shared_from_this();
  added.serial_ = next_serial_++;
  added.position_in_event_ = event.definitions_.size();
  added.position_ = definitions_.insert(definitions_.end(), std::move(definition));
  event.definitions_.push_back(&added);
}

void Registry::add_builtin(std::shared_ptr<Event> event, std::uint16_t id) {
  event->position_in_index_ = index_.insert(event.get()).first;
  link(std::move(event), id);
}

void Registry::remove(Definition& definition, DefinitionList& removed) {
  definition.on_removal();
  removed.splice(removed.end(), definitions_, definition.position_);

  std::vector<Definition*>& siblings = definition.event().definitions_;
  siblings.back()->position_in_event_ = definition.position_in_event_;
  siblings[definition.position_in_event_] = siblings.back();
  siblings.pop_back();
  if (siblings.empty()) unlink(definition.event());
}

void Registry::link(std::shared_ptr<Event> event, std::uint16_t id) {
  std::list<Event*>& members = groups_[event->group()].events;
  event->id_ = id;
  event->is_registered_ = true;
  event->position_in_group_ = members.insert(members.end(), event.get());
  by_id_.resize(std::max<std::size_t>(by_id_.size(), id + 1));
  by_id_[id] = std::move(event);
}

void Registry::unlink(Event& event) {
  const auto group = groups_.find(event.group());
  group->second.events.erase(event.position_in_group_);
  if (group->second.events.empty()) groups_.erase(group);
  events_.erase(event.position_);
  index_.erase(event.position_in_index_);
  event.is_registered_ = false;
  free_ids_.push_back(event.id_);
  by_id_[event.id_].reset();
}

Event* Registry::find(std::string_view group, std::string_view name) const {
  const auto entry = index_.find(Event::ByName::Key{name, group});
  return entry == index_.end() ? nullptr : *entry;
}

std::vector<Event*> Registry::named(std::string_view name) const {
  std::vector<Event*> events;
  for (auto at = index_.lower_bound(Event::ByName::Key{name, ""});
       at != index_.end() && (*at)->name() == name; ++at) {
    events.push_back(*at);
  }
  return events;
}

const Registry::Group* Registry::group(std::string_view name) const {
  const auto entry = groups_.find(name);
  return entry == groups_.end() ? nullptr : &entry->second;
}

}  // namespace utracefs::fs
