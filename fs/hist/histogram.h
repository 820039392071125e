#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fs/filter/condition.h"
#include "fs/hist/hist_plan.h"
#include "fs/model/file_claim.h"

namespace utracefs::fs {

/// How many histograms one hit can pass through, by way of synthetic events.
inline constexpr int kMaxHistChain = 4;

/// One `hist` trigger. It keeps its event armed, and the events that it emits defined.
///
/// Use it under the DrainLock.
class Histogram {
 public:
  /// What caused the last snapshot.
  struct Snapshot {
    std::optional<std::size_t> action;  ///< Its index in the plan.
    std::uint64_t value = 0;
    std::vector<std::uint64_t> key;
    std::string comm;
  };

  /// Histograms of one name share a table, whose shape must be the plan's.
  Histogram(EventFile& file, HistPlan plan, Condition condition, std::shared_ptr<HistTable> table);

  void on_record(const Record& record);
  /// Asks for stacks if it reads them itself, or if `for_others`.
  void claim_stack(bool for_others);

  EventFile& file() const { return *armed_.get(); }
  const HistPlan& plan() const { return plan_; }
  const Condition& condition() const { return condition_; }
  HistTable& table() const { return *table_; }
  const std::shared_ptr<HistTable>& shared_table() const { return table_; }
  const Snapshot& snapshot() const { return snapshot_; }
  bool refers_to(const Histogram& other) const;
  /// Its line in `trigger`, with the newline.
  std::string text() const;

  bool paused = false;
  /// Made for another histogram's action, and removed when nothing refers to it.
  bool is_helper = false;

 private:
  std::uint64_t timestamp(const Record& record) const;
  [[gnu::always_inline]] inline HistTable::Entry count(HistTable::Key key, const Evaluation& on);
  void count_and_act(HistTable::Key key, Evaluation on);
  bool read_references(HistTable::Key key, std::span<FieldValue> values) const;
  void store(HistTable::Entry entry, const HistVariable& variable, const FieldValue& value);
  void act(const HistAction& action, HistTable::Entry entry, const Evaluation& on);

  ArmedClaim armed_;
  StackClaim stack_;
  std::vector<PinClaim> emitted_;
  HistPlan plan_;
  Condition condition_;
  std::shared_ptr<HistTable> table_;
  bool reads_time_;
  /// Evaluation::variables, once for each link of a chain, which may lead back here. Empty if the
  /// histogram only counts.
  std::vector<std::array<FieldValue, HistPlan::kFirstOwn + kMaxHistVariables>> scratch_;
  Snapshot snapshot_;
};

}  // namespace utracefs::fs
