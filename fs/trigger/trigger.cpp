#include "fs/trigger/trigger.h"

#include <utility>

#include "fs/model/instance.h"

namespace utracefs::fs {
namespace {

/// The same for two kinds that undo each other.
TriggerKind family_of(TriggerKind kind) {
  if (kind == TriggerKind::kTraceOff) return TriggerKind::kTraceOn;
  if (kind == TriggerKind::kDisableEvent) return TriggerKind::kEnableEvent;
  if (kind == TriggerKind::kDisableHist) return TriggerKind::kEnableHist;
  return kind;
}

}  // namespace

Trigger::Trigger(EventFile& file, const TriggerCommand& command, Condition condition,
                 EventFile* target)
    : kind_(command.kind), count_(command.count), condition_(std::move(condition)), own_(file) {
  if (target != nullptr) target_ = ArmedClaim(*target);
  if (kind_ == TriggerKind::kStackTrace) stack_ = StackClaim(file);
  if (family_of(kind_) == TriggerKind::kTraceOn) tracing_ = TracingClaim(file);
}

bool Trigger::is_done_already() const {
  const bool turns_on = kind_ == family_of(kind_);
  if (family_of(kind_) == TriggerKind::kTraceOn) {
    return own_.get()->instance().tracing().actual() == turns_on;
  }
  return family_of(kind_) == TriggerKind::kEnableEvent &&
         target_.get()->enabling().actual() == turns_on;
}

void Trigger::on_record(const Record& record) {
  if (count_ == 0 || is_done_already() || !condition_.holds(record)) return;
  if (count_ != TriggerCommand::kUnlimited) --count_;
  Instance& instance = own_.get()->instance();
  switch (kind_) {
    case TriggerKind::kTraceOn:
    case TriggerKind::kTraceOff:
      instance.tracing().flip(kind_ == TriggerKind::kTraceOn);
      break;
    case TriggerKind::kSnapshot:
      instance.take_snapshot();
      break;
    case TriggerKind::kStackTrace:
      instance.write_stack(record);
      break;
    case TriggerKind::kEnableEvent:
    case TriggerKind::kDisableEvent:
      target_.get()->enabling().flip(kind_ == TriggerKind::kEnableEvent);
      break;
    case TriggerKind::kEnableHist:
    case TriggerKind::kDisableHist:
      for (const auto& histogram : HistCatalog::of(*target_.get())) {
        histogram->paused = kind_ == TriggerKind::kDisableHist;
      }
      break;
    case TriggerKind::kHist:
      break;
  }
}

Trigger::Phase Trigger::phase() const {
  if (family_of(kind_) == TriggerKind::kEnableEvent) return Phase::kBeforeRecord;
  const bool is_last = kind_ == TriggerKind::kTraceOff || kind_ == TriggerKind::kStackTrace;
  return is_last ? Phase::kAfterHistograms : Phase::kAfterRecord;
}

bool Trigger::needs_record() const {
  return !condition_.text().empty() || phase() == Phase::kAfterHistograms;
}

bool Trigger::takes_place_of(TriggerKind kind, const EventFile* target) const {
  return family_of(kind) == family_of(kind_) && target == target_.get();
}

std::string Trigger::text() const {
  std::string line(trigger_name(kind_));
  if (const EventFile* target = target_.get()) {
    line += ':' + target->event().group() + ':' + target->event().name();
  }
  line += count_ == TriggerCommand::kUnlimited
              ? ":unlimited"
              : ":count=" + std::to_string(static_cast<std::int64_t>(count_));
  return line + condition_.text() + '\n';
}

}  // namespace utracefs::fs
