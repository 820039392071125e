#include "fs/trigger/trigger_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fs/model/instance.h"

namespace utracefs::fs {

TriggerList* TriggerList::find(const EventFile& file) {
  return dynamic_cast<TriggerList*>(file.hook.get());
}

TriggerList& TriggerList::of(EventFile& file, HistCatalog& catalog) {
  if (!file.hook) file.hook = std::make_unique<TriggerList>(file, catalog);
  return *find(file);
}

void TriggerList::clear() {
  triggers_.clear();
  catalog_.clear(file_);
}

bool TriggerList::keeps_instance() const {
  return std::ranges::any_of(histograms(),
                             [](const auto& each) { return each->plan().has_variables(); });
}

bool TriggerList::only_counts() const {
  return triggers_.empty() && std::ranges::none_of(histograms(), [](const auto& each) {
           return each->plan().is_linked();
         });
}

// Linux fires triggers before it makes room for the record if none needs to see it. Otherwise it
// makes room first and decides whether to keep the record last: so `traceon` then comes too late
// for its own record, `snapshot` includes it, and `enable_event` is still in time.
void TriggerList::on_record(const Record& record) {
  if (triggers_.empty()) {
    if (file_.accepts(record)) file_.instance().write(record);
    for (const auto& histogram : histograms()) histogram->on_record(record);
    return;
  }
  const bool fires_first = !needs_record_ && histograms().empty();
  for (Trigger& trigger : triggers_) {
    if (fires_first || trigger.phase() == Trigger::Phase::kBeforeRecord) trigger.on_record(record);
  }
  if (file_.accepts(record)) file_.instance().write(record);
  if (fires_first) return;
  fire(Trigger::Phase::kAfterRecord, record);
  for (const auto& histogram : histograms()) histogram->on_record(record);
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
  catalog_.count_lost_hits(file_);
  Result<TriggerChange> change =
      command->kind == TriggerKind::kHist
          ? edit_histograms(catalog_, file_, command->hist_parameters,
                            command->removes ? HistIntent::kRemove : HistIntent::kAdd)
          : edit_triggers(*command);
  settle();
  return change;
}

Result<TriggerChange> TriggerList::edit_triggers(const TriggerCommand& command) {
  Instance& instance = file_.instance();
  EventFile* target = nullptr;
  if (has_target(command.kind)) {
    Event* event = instance.registry().find(command.group, command.event);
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
  triggers_.insert(triggers_.begin(), Trigger(file_, command, *std::move(condition), target));
  return TriggerChange::kAdded;
}

void TriggerList::truncate() {
  remove_histograms(catalog_, file_);
  std::erase_if(triggers_, [](const Trigger& trigger) {
    return trigger.kind() == TriggerKind::kEnableHist ||
           trigger.kind() == TriggerKind::kDisableHist;
  });
  settle();
}

void TriggerList::settle() {
  needs_record_ = std::ranges::any_of(triggers_, &Trigger::needs_record);
  catalog_.settle();
}

std::string TriggerList::triggers_text() const {
  std::string text;
  for (const Trigger& trigger : triggers_) text += trigger.text();
  for (const auto& histogram : histograms()) text += histogram->text();
  return text;
}

std::vector<HistReport> TriggerList::reports() {
  catalog_.count_lost_hits(file_);
  std::vector<HistReport> reports;
  reports.reserve(histograms().size());
  for (const auto& histogram : histograms()) reports.emplace_back(*histogram);
  return reports;
}

}  // namespace utracefs::fs
