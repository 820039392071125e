#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fs/model/event.h"
#include "probes/base/result.h"

namespace utracefs::fs {

/// A record's type has 16 bits, and the first few are kept for built-in events.
inline constexpr std::size_t kMaxEvents = 65000;

/// The events and their definitions, by name, by id and in order of creation.
///
/// Belongs to the strand. Remove through the Model.
class Registry {
 public:
  struct Group {
    std::list<Event*> events;  ///< Oldest first.
  };

  /// Fails with EEXIST if the name is taken, and with ENOSPC past kMaxEvents.
  Result<void> add(std::shared_ptr<Event> event, std::shared_ptr<Definition> definition);
  /// Gives a registered event a further definition.
  void append(Event& event, std::shared_ptr<Definition> definition);
  void add_builtin(std::shared_ptr<Event> event, std::uint16_t id);
  /// Moves the definition to `removed`, and unlinks its event if that has no other. The event
  /// lives as long as the definition does.
  void remove(Definition& definition, DefinitionList& removed);

  Event* find(std::string_view group, std::string_view name) const;
  Event* find(std::uint16_t id) const { return id < by_id_.size() ? by_id_[id].get() : nullptr; }
  /// The events of that name, in any group.
  std::vector<Event*> named(std::string_view name) const;
  /// Null if the group has no event.
  const Group* group(std::string_view name) const;

  const std::map<std::string, Group, std::less<>>& groups() const { return groups_; }
  /// Oldest first, without the built-in events.
  const std::list<Event*>& events() const { return events_; }
  /// Oldest first.
  const DefinitionList& definitions() const { return definitions_; }

 private:
  static constexpr std::uint16_t kFirstDynamicId = 32;

  void link(std::shared_ptr<Event> event, std::uint16_t id);
  void unlink(Event& event);

  std::vector<std::shared_ptr<Event>> by_id_;
  std::deque<std::uint16_t> free_ids_;
  std::map<std::string, Group, std::less<>> groups_;
  Event::Index index_;
  std::uint64_t next_serial_ = 0;
  std::list<Event*> events_;
  DefinitionList definitions_;
};

}  // namespace utracefs::fs
