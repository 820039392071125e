#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fs/model/event_kind.h"
#include "fs/model/format.h"

namespace utracefs::fs {

class Definition;
class EventFile;
class SymbolPrinter;

using DefinitionList = std::list<std::shared_ptr<Definition>>;

/// A kind of record: its name, its layout and how it prints.
///
/// The drain uses only receivers() and what never changes. Any thread may destroy a removed event.
class Event : public std::enable_shared_from_this<Event> {
 public:
  using Kind = EventKind;

  /// Orders events by name and then group.
  struct ByName {
    using is_transparent = void;
    using Key = std::pair<std::string_view, std::string_view>;

    static Key key(const Event* event) { return {event->name_, event->group_}; }
    static Key key(Key given) { return given; }
    bool operator()(const auto& left, const auto& right) const { return key(left) < key(right); }
  };
  using Index = std::set<Event*, ByName>;

  Event(Kind kind, std::string group, std::string name, EventFormat format);
  /// With the very format of `like`.
  Event(Kind kind, std::string group, std::string name, const Event& like);
  virtual ~Event();

  Kind kind() const { return kind_; }
  const std::string& group() const { return group_; }
  const std::string& name() const { return name_; }
  const EventFormat& format() const { return *format_; }
  /// The `common_type` of its records. Another event may get it once this one is removed.
  std::uint16_t id() const { return id_; }
  /// False once it has been removed.
  bool registered() const { return is_registered_; }

  /// In no order.
  const std::vector<Definition*>& definitions() const { return definitions_; }
  /// Its state in each instance that has touched it.
  const std::vector<std::shared_ptr<EventFile>>& files() const { return files_; }
  /// The files that are active at the time of the hit that is being delivered. Under the DrainLock.
  const std::vector<EventFile*>& receivers() const { return receivers_; }
  /// Whether some instance has it enabled or held.
  bool active() const;
  /// Whether some instance has it enabled, held or pinned, so that it cannot be removed.
  bool busy() const;

  /// Appends what follows the time on a line of `trace`, with the newline.
  virtual void print(const Record& record, SymbolPrinter& symbols, std::string& out) const = 0;

  /// An instance is about to use it. Until then its format may be empty.
  virtual void load_format() {}
  /// The thread that a record is about, if that is not the one that made it.
  virtual std::optional<pid_t> other_thread(const Record& /*record*/) const { return std::nullopt; }

  /// The hits that made no record, as of the last time that someone asked their source.
  std::uint64_t misses = 0;

 protected:
  /// Only for an event that has had no record, and whose probes can make none yet.
  void set_format(EventFormat format) {
    format_ = std::make_shared<EventFormat>(std::move(format));
  }

 private:
  friend class Instance;
  friend class Model;
  friend class Registry;

  Kind kind_;
  std::uint16_t id_ = 0;
  bool is_registered_ = false;
  bool is_listed_as_changed_ = false;
  std::string group_;
  std::string name_;
  std::shared_ptr<const EventFormat> format_;
  std::vector<Definition*> definitions_;
  std::vector<std::shared_ptr<EventFile>> files_;
  std::vector<EventFile*> receivers_;
  std::list<Event*>::iterator position_;
  std::list<Event*>::iterator position_in_group_;
  Index::iterator position_in_index_;
};

/// Keeps a set of definitions apart, so that truncating `kprobe_events` leaves them.
struct Owner {
  bool is_listed = true;
};

/// One line of `dynamic_events`. An event has one for each of its probes, and goes with the last.
class Definition : public std::enable_shared_from_this<Definition> {
 public:
  virtual ~Definition() = default;

  Event& event() const { return *event_; }
  /// False once it has been removed.
  bool registered() const {
    const std::vector<Definition*>& siblings = event_->definitions();
    return position_in_event_ < siblings.size() && siblings[position_in_event_] == this;
  }
  /// The line, without its newline.
  virtual std::string text() const = 0;
  /// Whether a command that deletes its event, with these words after the name, means this line.
  virtual bool matches(std::span<const std::string_view> /*words*/) const { return true; }

  /// It is leaving the Registry, though hits may still refer to it.
  virtual void on_removal() {}
  /// Later definitions have higher numbers.
  std::uint64_t serial() const { return serial_; }

  /// Null for an ordinary definition.
  const Owner* owner = nullptr;

  /// Whether `kprobe_events` and its kin show it.
  bool is_listed() const { return owner == nullptr || owner->is_listed; }
  /// Whether commands written for `writer` may delete it, or add to its event.
  bool is_open_to(const Owner* writer) const {
    return writer == nullptr ? is_listed() : writer == owner;
  }

 private:
  friend class Registry;

  std::shared_ptr<Event> event_;
  std::uint64_t serial_ = 0;
  std::size_t position_in_event_ = 0;
  DefinitionList::iterator position_;
};

}  // namespace utracefs::fs
