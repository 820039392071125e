#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "fs/hist/hist_editor.h"
#include "fs/hist/hist_report.h"
#include "fs/trigger/trigger.h"

namespace utracefs::fs {

/// Histograms aside.
inline constexpr std::size_t kMaxTriggersPerEvent = 1024;

/// The triggers of one event in one instance.
///
/// Records reach it in time order, so each trigger acts at its record's time, however late the
/// drain runs. Use it under the DrainLock, unless a member says otherwise.
class TriggerList final : public HistHook {
 public:
  /// The file's list, made on first use.
  static TriggerList& of(EventFile& file, HistCatalog& catalog);
  /// Null if the file never had one. The strand needs no lock.
  static TriggerList* find(const EventFile& file);

  TriggerList(EventFile& file, HistCatalog& catalog) : file_(file), catalog_(catalog) {}

  void on_record(const Record& record) override;
  void clear() override;
  /// As in Linux, a histogram with variables does.
  bool keeps_instance() const override;

  /// Carries out one write to `trigger`.
  Result<TriggerChange> run(std::string_view text);
  /// What O_TRUNC does: removes the histograms, and the triggers that pause and resume some.
  void truncate();
  /// Whether all that it does is to fill tables of its own, so that one can be removed without
  /// waiting for the hits that are on their way. The strand needs no lock.
  bool only_counts() const;

  /// The lines of `trigger`.
  std::string triggers_text() const;
  /// What `hist` shows.
  std::vector<HistReport> reports();

 private:
  Result<TriggerChange> edit_triggers(const TriggerCommand& command);
  void fire(Trigger::Phase phase, const Record& record);
  void settle();

  EventFile& file_;
  HistCatalog& catalog_;
  std::vector<Trigger> triggers_;  ///< Newest first.
  bool needs_record_ = false;
};

}  // namespace utracefs::fs
