#pragma once

#include <cstdint>
#include <string>

#include "fs/filter/condition.h"
#include "fs/hist/hist_catalog.h"
#include "fs/trigger/trigger_command.h"

namespace utracefs::fs {

/// A trigger other than `hist`. Use it under the DrainLock.
///
/// It keeps its event armed, and its target too, so that the hit that follows an `enable_event` is
/// already on its way when the trigger fires.
class Trigger {
 public:
  /// When it acts, if its event's triggers need to see the record.
  enum class Phase : std::uint8_t { kBeforeRecord, kAfterRecord, kAfterHistograms };

  /// `target` is null unless the kind has one.
  Trigger(EventFile& file, const TriggerCommand& command, Condition condition, EventFile* target);

  /// Acts if the record passes the filter, the count is not spent, and there is something to do.
  void on_record(const Record& record);

  TriggerKind kind() const { return kind_; }
  Phase phase() const;
  /// Whether it has a filter, or must act last.
  bool needs_record() const;
  /// Whether an event cannot have both this and such a trigger, and `!` on that removes this.
  bool takes_place_of(TriggerKind kind, const EventFile* target) const;
  /// Its line in `trigger`, with the newline.
  std::string text() const;

 private:
  bool is_done_already() const;

  TriggerKind kind_;
  std::uint64_t count_;
  Condition condition_;
  ArmedClaim own_;
  ArmedClaim target_;
  StackClaim stack_;
  TracingClaim tracing_;
};

}  // namespace utracefs::fs
