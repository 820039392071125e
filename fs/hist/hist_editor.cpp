#include "fs/hist/hist_editor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fs/hist/action_binder.h"
#include "fs/hist/hist_key.h"
#include "fs/model/instance.h"

namespace utracefs::fs {
namespace {

Histogram* find_same(const HistDraft& draft, const Condition& condition) {
  const std::string signature = draft.plan.signature();
  for (const auto& other : HistCatalog::of(draft.file)) {
    if (other->condition().text() == condition.text() && other->plan().signature() == signature) {
      return other.get();
    }
  }
  return nullptr;
}

template <typename Test>
const Histogram* find_linked(const HistDraft& draft, Test test) {
  const auto found = std::ranges::find_if(draft.catalog.linked(), test);
  return found == draft.catalog.linked().end() ? nullptr : *found;
}

/// The table of the histograms with the draft's name, or else a new one.
Result<std::shared_ptr<HistTable>> table_for(const HistDraft& draft) {
  const HistPlan& plan = draft.plan;
  const Histogram* namesake = find_linked(draft, [&](const Histogram* other) {
    return !plan.name.empty() && other->plan().name == plan.name;
  });
  if (namesake != nullptr) {
    if (namesake->plan().signature() == plan.signature() && namesake->plan().shape == plan.shape) {
      return namesake->shared_table();
    }
    return draft.errors.at(
        "name=" + plan.name,
        "Named hist trigger doesn't match existing named trigger (includes variables)");
  }
  const std::size_t entry_bytes = kMaxHistKeyBytes + (plan.shape.numbers * sizeof(std::uint64_t)) +
                                  (plan.shape.texts * sizeof(HistTable::Text));
  if (entry_bytes * draft.command.size > kMaxHistBytes) {
    return draft.errors.at(
        "size=", fmt::format("Histogram too large ({} MiB max)", kMaxHistBytes >> 20), ENOMEM);
  }
  return std::make_shared<HistTable>(draft.command.size, plan.shape);
}

Result<void> check_room(const HistDraft& draft) {
  if (HistCatalog::is_full(draft.file)) {
    return draft.errors.at(
        "", fmt::format("Too many hist triggers on one event ({} max)", kMaxHistsPerEvent), ENOSPC);
  }
  if (draft.plan.is_linked() && draft.catalog.linked().size() >= kMaxLinkedHists) {
    return draft.errors.at(
        "",
        fmt::format("Too many hist triggers with names, variables or actions ({} max)",
                    kMaxLinkedHists),
        ENOSPC);
  }
  return {};
}

Result<void> prepare_instance(const HistDraft& draft) {
  Instance& instance = draft.file.instance();
  if (draft.plan.takes_snapshots()) {
    const auto is_rival = [&](const Histogram* other) {
      return &other->file().instance() == &instance && other->plan().takes_snapshots();
    };
    if (find_linked(draft, is_rival) != nullptr) return Error{EBUSY, {}};
    if (const auto allocated = instance.allocate_snapshot(); !allocated) {
      return Error{allocated.error().code, {}};
    }
  }
  if (draft.plan.uses(Expression::Operation::kTimestamp) && !instance.set_clock(draft.plan.clock)) {
    return draft.errors.at(draft.plan.clock, "Couldn't set trace_clock");
  }
  return {};
}

Result<TriggerChange> add_histogram(HistDraft& draft, Condition condition) {
  UTRACEFS_TRY(bind_actions(draft));
  Result<std::shared_ptr<HistTable>> table = table_for(draft);
  UTRACEFS_TRY(table);
  if (find_same(draft, condition) != nullptr) {
    return draft.errors.at("", "Hist trigger already exists", EEXIST);
  }
  if (draft.command.resume || draft.command.clear) {
    return draft.errors.at("", "Can't clear or continue a nonexistent hist trigger", ENOENT);
  }
  UTRACEFS_TRY(check_room(draft));
  UTRACEFS_TRY(prepare_instance(draft));
  draft.catalog
      .add(std::make_unique<Histogram>(draft.file, std::move(draft.plan), std::move(condition),
                                       *std::move(table)))
      .paused = draft.command.pause;
  return TriggerChange::kAdded;
}

Result<TriggerChange> run_hist_command(HistDraft draft, HistIntent intent) {
  const HistCommand& command = draft.command;
  UTRACEFS_TRY(bind_columns(draft, intent));
  Result<Condition> condition = Condition::compile(draft.file, command.filter);
  UTRACEFS_TRY(condition);
  Histogram* same = find_same(draft, *condition);

  if (intent == HistIntent::kRemove) {
    if (same != nullptr && draft.catalog.is_referred_to(*same)) return Error{EBUSY, {}};
    if (same != nullptr) draft.catalog.remove(*same);
  } else if (same != nullptr && (command.pause || command.resume)) {
    same->paused = command.pause;
  } else if (same != nullptr && command.clear) {
    same->table().clear();
  } else {
    return add_histogram(draft, *std::move(condition));
  }
  return TriggerChange::kOther;
}

void log_hist_errors(const EventFile& file, const HistErrors& errors) {
  const std::string source = "hist:" + file.event().group() + ':' + file.event().name();
  for (const Error& error : errors.notes()) {
    if (error.message.empty()) continue;
    file.instance().error_log().add(source, error.message, errors.command(),
                                    static_cast<std::size_t>(error.column));
  }
}

}  // namespace

Result<TriggerChange> edit_histograms(HistCatalog& catalog, EventFile& file,
                                      std::string_view parameters, HistIntent intent) {
  HistErrors errors(parameters);
  const Result<HistCommand> command = parse_hist_command(parameters, errors);
  Result<TriggerChange> change =
      command ? run_hist_command({catalog, file, *command, errors, {}}, intent) : command.error();
  if (!change) {
    errors.note(change.error());
    log_hist_errors(file, errors);
  }
  return change;
}

void remove_histograms(HistCatalog& catalog, const EventFile& file) {
  const HistList& histograms = HistCatalog::of(file);
  const auto is_needed = [&](const auto& each) { return catalog.is_referred_to(*each); };
  if (std::ranges::any_of(histograms, is_needed)) return;
  while (!histograms.empty()) catalog.remove(*histograms.back());
}

}  // namespace utracefs::fs
