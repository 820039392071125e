#include "fs/hist/hist_tally.h"

#include <array>

#include "fs/hist/hist_key.h"
#include "fs/model/instance.h"

namespace utracefs::fs {
namespace {

using SieveKey = probes::Sieve::Key;

bool is_the_threads(const Expression& key) {
  return key.operation == Expression::Operation::kField && key.field.name == "common_pid";
}

std::optional<SieveKey> sieve_key_of(const Expression& term, const HitFields& fields) {
  std::optional<probes::Sieve::Value> value;
  if (term.operation == Expression::Operation::kCpu) value = HitFields::cpu();
  if (term.operation == Expression::Operation::kField) value = fields.find(term.field);
  if (!value || term.type != Expression::Type::kNumber) return std::nullopt;
  if (term.modifier == Expression::Modifier::kLog2) return SieveKey{*value, SieveKey::Scale::kLog2};
  if (term.modifier != Expression::Modifier::kBuckets) return SieveKey{*value};
  return SieveKey{*value, SieveKey::Scale::kBuckets, term.argument};
}

}  // namespace

HistTally::HistTally(const Histogram& histogram)
    : comm_slot_(histogram.plan().comm_slot),
      table_(histogram.shared_table()),
      clearings_(histogram.table().clearings()),
      instance_(&histogram.file().instance()) {}

std::optional<HistTally> HistTally::of(const Histogram& histogram, const HitFields& fields) {
  const HistPlan& plan = histogram.plan();
  if (plan.is_linked()) return std::nullopt;
  HistTally tally(histogram);
  tally.part_.condition = histogram.condition().filter().tests(fields);
  for (const Expression& key : plan.keys) {
    if (is_the_threads(key)) {
      tally.thread_keys_.emplace_back(key);
      continue;
    }
    const std::optional<SieveKey> counted = sieve_key_of(key, fields);
    if (!counted) return std::nullopt;
    tally.thread_keys_.emplace_back();
    tally.part_.keys.push_back(*counted);
  }
  for (const Expression& value : std::span(plan.values).subspan(1)) {
    const std::optional<SieveKey> summed = sieve_key_of(value, fields);
    if (!summed || summed->scale != SieveKey::Scale::kPlain) return std::nullopt;
    tally.part_.sums.push_back(summed->value);
  }
  return tally;
}

void HistTally::add(const probes::Task& task, std::uint64_t hits,
                    std::span<const std::uint64_t> keys,
                    std::span<const std::uint64_t> sums) const {
  const std::shared_ptr<HistTable> table = table_.lock();
  if (!table || table->clearings() != clearings_ || !instance_->pids().admits(task.tid)) return;

  std::array<std::uint8_t, EventFormat::kCommonSize> common_fields{};
  store_common_fields(common_fields.data(), 0, task.tid);
  const Record record{.bytes = common_fields};
  KeyWords words;
  std::uint64_t* end = words.data();
  auto counted = keys.begin();
  for (const std::optional<Expression>& key : thread_keys_) {
    *end++ = key ? key->number({record, 0, {}}) : *counted++;
  }

  const HistTable::Entry entry = table->hit({words.data(), end}, hits);
  if (entry == HistTable::kNoEntry) return;
  const std::span<std::uint64_t> numbers = table->numbers(entry);
  if (numbers[0] == 0 && comm_slot_) table->text(entry, *comm_slot_).assign(task.name);
  numbers[0] += hits;
  for (std::size_t i = 0; i < sums.size(); ++i) numbers[i + 1] += sums[i];
}

}  // namespace utracefs::fs
