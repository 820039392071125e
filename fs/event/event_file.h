#pragma once

#include <cstdint>
#include <memory>

#include "fs/event/event.h"

namespace utracefs::fs {

class Instance;

/// Decides which of an event's records are kept.
class RecordFilter {
 public:
  virtual ~RecordFilter() = default;
  virtual bool matches(const Record& record) const = 0;
};

/// Stands between an event's records and the buffer.
class RecordHook {
 public:
  virtual ~RecordHook() = default;

  /// Gets each record of a traced pid while the event is enabled or held, also while tracing is
  /// off. It takes the place of `if (file.accepts(record)) file.instance().write(record)`.
  virtual void on_record(const Record& record) = 0;
};

/// One event in one instance.
///
/// Change it, and read what the drain changes, only under the Tracer's lock. Nothing here calls
/// the engine: Tracer::apply does that afterwards, for all changes together.
class EventFile {
 public:
  EventFile(Instance& instance, Event& event) : instance_(instance), event_(event) {}

  Instance& instance() const { return instance_; }
  Event& event() const { return event_; }

  /// Whether its records go to the buffer.
  bool enabled() const { return enabled_; }
  /// While the file is held this only sets a flag, and so may be called from a RecordHook.
  void set_enabled(bool enabled);

  /// Counted. A held event's probes stay armed while it is disabled; `enable` shows a `*`.
  void hold();
  void release();
  bool held() const { return holds_ != 0; }
  /// The drain cannot change this, so the strand may ask without the lock.
  bool active() const { return holds_ != 0 || enabled_; }

  /// Counted. A pinned event cannot be removed.
  void pin() { ++pins_; }
  void unpin() { --pins_; }
  bool pinned() const { return pins_ != 0; }

  /// Counted. Makes Record::stack available.
  void want_stack();
  void unwant_stack();
  bool wants_stack() const;

  /// Whether the file is enabled and the record passes its filter.
  bool accepts(const Record& record) const {
    return enabled_ && (!filter || filter->matches(record));
  }
  /// Whether submit() would hand every record of a traced pid straight to the instance.
  bool is_plain() const { return enabled_ && !filter && !hook; }
  /// Passes a record, whose common fields are filled in, through the pid filter, the hook and the
  /// filter to the buffer. Does nothing unless active(). May be called from a RecordHook.
  void submit(const Record& record);

  /// Whether the buffer may hold records of it.
  bool was_active() const { return was_active_; }

  std::unique_ptr<RecordFilter> filter;
  /// When an instance goes, all its hooks are destroyed before any of its files.
  std::unique_ptr<RecordHook> hook;

 private:
  void note_change();

  Instance& instance_;
  Event& event_;
  bool enabled_ = false;
  bool was_active_ = false;
  std::uint32_t holds_ = 0;
  std::uint32_t pins_ = 0;
  std::uint32_t stack_wants_ = 0;
};

}  // namespace utracefs::fs
