#include "fs/hist/histogram.h"

#include <algorithm>
#include <utility>

#include "fs/hist/hist_key.h"
#include "fs/model/instance.h"

namespace utracefs::fs {
namespace {

/// How many histograms on this thread are in the middle of emitting a synthetic event.
int& emitting_histograms() {
  thread_local int count = 0;
  return count;
}

bool is_news(const ActionCommand& action, std::uint64_t value, std::uint64_t before) {
  return action.handler == ActionCommand::Handler::kOnMax ? value > before : value != before;
}

void emit_event(const HistAction& action, const Evaluation& on) {
  ++emitting_histograms();
  action.event->emit([&](std::size_t field) { return action.parameters[field].value(on); },
                     on.record);
  --emitting_histograms();
}

}  // namespace

Histogram::Histogram(EventFile& file, HistPlan plan, Condition condition,
                     std::shared_ptr<HistTable> table)
    : armed_(file),
      plan_(std::move(plan)),
      condition_(std::move(condition)),
      table_(std::move(table)),
      reads_time_(plan_.uses(Expression::Operation::kTimestamp)) {
  if (!plan_.variables.empty() || !plan_.references.empty() || !plan_.actions.empty()) {
    scratch_.resize(kMaxHistChain);
  }
  Instance& instance = file.instance();
  for (const HistAction& action : plan_.actions) {
    if (action.event) emitted_.emplace_back(instance.file(*action.event));
  }
  claim_stack(false);
}

void Histogram::claim_stack(bool for_others) {
  const bool wanted = for_others || plan_.uses(Expression::Operation::kCallStack);
  if (wanted != (stack_.get() != nullptr)) stack_ = wanted ? StackClaim(file()) : StackClaim();
}

bool Histogram::refers_to(const Histogram& other) const {
  return std::ranges::count(plan_.references, &other, &HistReference::owner) != 0;
}

std::string Histogram::text() const {
  return plan_.text(table_->capacity()) + condition_.text() +
         (paused ? " [paused]\n" : " [active]\n");
}

void Histogram::on_record(const Record& record) {
  if (paused || !condition_.holds(record)) return;
  if (emitting_histograms() == kMaxHistChain) {
    ++table_->totals.lost;
    return;
  }
  const Evaluation on{record, reads_time_ ? timestamp(record) : 0, {}};
  KeyWords words;
  const HistTable::Key key = encode_key(plan_.keys, on, words);
  if (scratch_.empty()) {
    count(key, on);
  } else {
    count_and_act(key, on);
  }
}

std::uint64_t Histogram::timestamp(const Record& record) const {
  const Instance& instance = file().instance();
  const std::uint64_t time = instance.timestamp(record.time);
  return plan_.timestamps_in_usecs && instance.clock_in_nanoseconds() ? (time + 500) / 1000 : time;
}

inline HistTable::Entry Histogram::count(HistTable::Key key, const Evaluation& on) {
  const auto entry = table_->hit(key);
  if (entry == HistTable::kNoEntry) return entry;
  const std::span<std::uint64_t> sums = table_->numbers(entry);
  if (++sums[0] == 1 && plan_.comm_slot) {
    table_->text(entry, *plan_.comm_slot).assign(on.record.comm);
  }
  for (std::size_t i = 1; i < plan_.values.size(); ++i) sums[i] += plan_.values[i].number(on);
  return entry;
}

void Histogram::count_and_act(HistTable::Key key, Evaluation on) {
  auto& values = scratch_[emitting_histograms()];
  on.variables = values;
  if (!read_references(key, values)) return;
  const auto entry = count(key, on);
  if (entry == HistTable::kNoEntry) return;
  std::size_t index = HistPlan::kFirstOwn;
  for (const HistVariable& variable : plan_.variables) {
    FieldValue& value = values.at(index++);
    if (variable.expression.type == Expression::Type::kNumber) {
      value.number = variable.expression.number(on);
    } else {
      value.bytes = variable.expression.value(on).bytes;
    }
    store(entry, variable, value);
  }
  table_->numbers(entry)[plan_.set_flags_index()] = ~std::uint64_t{0};
  for (const HistAction& action : plan_.actions) act(action, entry, on);
}

bool Histogram::read_references(HistTable::Key key, std::span<FieldValue> values) const {
  for (std::size_t i = 0; i < plan_.references.size(); ++i) {
    const HistReference& reference = plan_.references[i];
    const HistPlan& plan = reference.owner->plan_;
    HistTable& table = *reference.owner->table_;
    const auto entry = table.find(key);
    if (entry == HistTable::kNoEntry) return false;
    std::uint64_t& set_flags = table.numbers(entry)[plan.set_flags_index()];
    const std::uint64_t flag = std::uint64_t{1} << reference.variable;
    if ((set_flags & flag) == 0) return false;
    if (reference.consumes) set_flags &= ~flag;
    const HistVariable& variable = plan.variables[reference.variable];
    if (variable.expression.type == Expression::Type::kNumber) {
      values[i].number = table.number(entry, variable.slot);
    } else {
      values[i].bytes = table.text(entry, variable.slot).view();
    }
  }
  return true;
}

void Histogram::store(HistTable::Entry entry, const HistVariable& variable,
                      const FieldValue& value) {
  if (variable.expression.type == Expression::Type::kNumber) {
    table_->numbers(entry)[variable.slot] = value.number;
  } else {
    table_->text(entry, variable.slot).assign(value.bytes);
  }
}

void Histogram::act(const HistAction& action, HistTable::Entry entry, const Evaluation& on) {
  const std::uint64_t value = on.variables[HistPlan::kFirstOwn + action.watched].number;
  if (action.command.handler != ActionCommand::Handler::kOnMatch) {
    std::uint64_t& before = table_->numbers(entry)[action.slot];
    if (!is_news(action.command, value, before)) return;
    before = value;
  }
  switch (action.command.kind) {
    case ActionCommand::Kind::kTrace:
      emit_event(action, on);
      break;
    case ActionCommand::Kind::kSave:
      for (const HistVariable& field : plan_.saved) store(entry, field, field.expression.value(on));
      break;
    case ActionCommand::Kind::kSnapshot:
      // There is one snapshot for all entries, so the value must be news to all of them.
      if (!is_news(action.command, value, snapshot_.value)) break;
      const HistTable::Key key = table_->key(entry);
      snapshot_ = {&action - plan_.actions.data(),
                   value,
                   {key.begin(), key.end()},
                   std::string(on.record.comm)};
      file().instance().take_snapshot();
      break;
  }
}

}  // namespace utracefs::fs
