#pragma once

#include <cstdint>
#include <memory>

#include "fs/model/event.h"
#include "fs/model/switch.h"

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
  /// May run on any thread, so it must have been cleared, or have nothing to clear.
  virtual ~RecordHook() = default;

  /// Gets each record of a traced pid while the event is enabled or held, also while tracing is
  /// off. It replaces `if (file.accepts(record)) file.instance().write(record)`.
  virtual void on_record(const Record& record) = 0;
  /// Lets go of all that it holds. On the strand, under the DrainLock.
  virtual void clear() = 0;
  /// Whether its instance cannot be removed.
  virtual bool keeps_instance() const = 0;
};

/// One event in one instance.
///
/// The strand changes its own view of it with no lock. Model::publish_changes then brings the
/// drain's view into line, in hit order.
class EventFile : public std::enable_shared_from_this<EventFile> {
 public:
  EventFile(std::shared_ptr<Instance> instance, Event& event);

  Instance& instance() const { return *instance_; }
  Event& event() const { return event_; }

  // The strand's view.

  /// Whether its records are to go to the buffer. While it is held, triggers can change that: call
  /// enabling().catch_up() first.
  bool enabled() const { return enabling_.shown(); }
  void set_enabled(bool enabled);

  /// Counted, under the DrainLock. A held event's probes stay armed while it is disabled, and its
  /// `enable` shows a `*`.
  void hold();
  void release();
  bool held() const { return holds_ != 0; }
  std::uint32_t holds() const { return holds_; }
  bool active() const { return held() || enabled(); }
  /// Whether the buffer may hold records of it.
  bool was_active() const { return was_active_; }

  /// Counted. A pinned event cannot be removed.
  void pin() { ++pins_; }
  void unpin() { --pins_; }
  bool pinned() const { return pins_ != 0; }

  /// Counted. Makes Record::stack available.
  void want_stack();
  void unwant_stack();
  bool wants_stack() const;

  /// Counted. Says that a trigger here may switch its instance's `tracing_on`.
  void share_tracing();
  void unshare_tracing();

  // The drain's view, under the DrainLock.

  Switch& enabling() { return enabling_; }
  /// Whether the file is enabled and the record passes its filter.
  bool accepts(const Record& record) const {
    return enabling_.actual() && (!filter || filter->matches(record));
  }
  /// Whether submit() would hand every record of a traced pid straight to the instance.
  bool is_plain() const { return enabling_.actual() && !filter && !hook; }
  /// Passes a record, whose common fields are filled in, through the pid filter, the hook and the
  /// filter to the buffer, if the file is active at that record's time. A RecordHook may call it.
  void submit(const Record& record);
  void drop_hook();

  /// The strand sets these under the DrainLock.
  std::unique_ptr<RecordFilter> filter;
  std::unique_ptr<RecordHook> hook;

 private:
  friend class Model;

  void note_change();

  std::shared_ptr<Instance> instance_;
  Event& event_;
  Switch enabling_;
  bool is_receiving_;  ///< The drain's view of active().
  bool was_active_ = false;
  std::uint32_t holds_ = 0;
  std::uint32_t pins_ = 0;
  std::uint32_t stack_wants_ = 0;
};

}  // namespace utracefs::fs
