#include "fs/trigger/trigger_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fs/core/tracer.h"
#include "fs/hist/hist_report.h"
#include "fs/output/symbol_printer.h"

namespace utracefs::fs {

TriggerList* TriggerList::find(const EventFile& file) {
  return dynamic_cast<TriggerList*>(file.hook.get());
}

TriggerList& TriggerList::of(EventFile& file, const std::shared_ptr<HistCatalog>& catalog) {
  if (!file.hook) {
    const Tracer::Lock lock(file.instance().tracer());
    file.hook = std::make_unique<TriggerList>(file, catalog);
  }
  return *find(file);
}

TriggerList::TriggerList(EventFile& file, std::shared_ptr<HistCatalog> catalog)
    : file_(file), catalog_(std::move(catalog)), histograms_(catalog_->open(file)) {}

TriggerList::~TriggerList() { catalog_->close(file_); }

// Linux fires triggers before it makes room for the record if none needs to see it. Otherwise it
// makes room first and decides whether to keep the record last: so `traceon` then comes too late
// for its own record, `snapshot` includes it, and `enable_event` is still in time.
void TriggerList::on_record(const Record& record) {
  const bool fires_first = !needs_record_ && histograms_.empty();
  for (Trigger& trigger : triggers_) {
    if (fires_first || trigger.phase() == Trigger::Phase::kBeforeRecord) trigger.on_record(record);
  }
  if (file_.accepts(record)) file_.instance().write(record);
  if (fires_first) return;
  fire(Trigger::Phase::kAfterRecord, record);
  for (const auto& histogram : histograms_) histogram->on_record(record);
  fire(Trigger::Phase::kAfterHistograms, record);
}

void TriggerList::fire(Trigger::Phase phase, const Record& record) {
  for (Trigger& trigger : triggers_) {
    if (trigger.phase() == phase) trigger.on_record(record);
  }
}

Result<TriggerChange> TriggerList::run(std::string_view text) {
  const Result<TriggerCommand> command = parse_trigger_command(text);
  UTRACEFS_TRY(command);
  catalog_->count_lost_hits(file_);
  const Tracer::Lock lock(file_.instance().tracer());
  Result<TriggerChange> change =
      command->kind == TriggerKind::kHist
          ? edit_histograms(*catalog_, file_, command->hist_parameters,
                            command->removes ? HistIntent::kRemove : HistIntent::kAdd)
          : edit_triggers(*command);
  settle();
  return change;
}

Result<TriggerChange> TriggerList::edit_triggers(const TriggerCommand& command) {
  Instance& instance = file_.instance();
  EventFile* target = nullptr;
  if (has_target(command.kind)) {
    Event* event = instance.tracer().registry().find(command.group, command.event);
    if (event == nullptr || event->kind() == Event::Kind::kBuiltin) return Error{};
    target = &instance.file(*event);
  }
  const auto is_rival = [&](const Trigger& other) {
    return other.takes_place_of(command.kind, target);
  };
  if (command.removes) {
    std::erase_if(triggers_, is_rival);
    return TriggerChange::kOther;
  }

  Result<Condition> condition = Condition::compile(file_, command.filter);
  UTRACEFS_TRY(condition);
  if (std::ranges::any_of(triggers_, is_rival)) return Error{EEXIST, {}};
  if (triggers_.size() == kMaxTriggersPerEvent) {
    instance.error_log().add(
        fmt::format("Too many triggers on one event ({} max)", kMaxTriggersPerEvent));
    return Error{ENOSPC, {}};
  }
  if (command.kind == TriggerKind::kSnapshot) UTRACEFS_TRY(instance.allocate_snapshot());
  triggers_.insert(triggers_.begin(),
                   Trigger(file_, command, *std::move(condition), target, *catalog_));
  return TriggerChange::kAdded;
}

void TriggerList::truncate() {
  const Tracer::Lock lock(file_.instance().tracer());
  remove_histograms(*catalog_, file_);
  std::erase_if(triggers_, [](const Trigger& trigger) {
    return trigger.kind() == TriggerKind::kEnableHist ||
           trigger.kind() == TriggerKind::kDisableHist;
  });
  settle();
}

void TriggerList::settle() {
  needs_record_ = std::ranges::any_of(triggers_, &Trigger::needs_record);
  catalog_->settle();
}

std::string TriggerList::triggers_text() const {
  const Tracer::Lock lock(file_.instance().tracer());
  std::string text;
  for (const Trigger& trigger : triggers_) text += trigger.text();
  for (const auto& histogram : histograms_) text += histogram->text();
  return text;
}

std::string TriggerList::histograms_text() {
  Tracer& tracer = file_.instance().tracer();
  catalog_->count_lost_hits(file_);
  std::vector<HistReport> reports;
  reports.reserve(histograms_.size());
  {
    const Tracer::Lock lock(tracer);
    for (const auto& histogram : histograms_) reports.emplace_back(*histogram);
  }
  SymbolPrinter symbols(tracer.symbols());
  std::string text;
  for (const HistReport& report : reports) {
    if (!text.empty()) text += "\n\n";
    report.print(symbols, text);
  }
  return text;
}

}  // namespace utracefs::fs
