#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fs/hist/hist_editor.h"
#include "fs/trigger/trigger.h"

namespace utracefs::fs {

/// Histograms aside.
inline constexpr std::size_t kMaxTriggersPerEvent = 1024;

/// The triggers of one event in one instance.
///
/// Records reach it in time order, so each trigger acts at its record's time, however late the
/// drain runs. All but on_record are for the strand, which holds no lock when it calls them, and
/// calls Tracer::apply after a change.
class TriggerList final : public RecordHook {
 public:
  /// The file's list, made on first use.
  static TriggerList& of(EventFile& file, const std::shared_ptr<HistCatalog>& catalog);
  /// Null if the file never had one.
  static TriggerList* find(const EventFile& file);

  TriggerList(EventFile& file, std::shared_ptr<HistCatalog> catalog);
  ~TriggerList() override;
  TriggerList(const TriggerList&) = delete;
  TriggerList& operator=(const TriggerList&) = delete;

  void on_record(const Record& record) override;

  /// Carries out one write to `trigger`.
  Result<TriggerChange> run(std::string_view text);
  /// What O_TRUNC does: removes the histograms, and the triggers that pause and resume some.
  void truncate();

  /// The lines of `trigger`.
  std::string triggers_text() const;
  /// The content of `hist`.
  std::string histograms_text();

  /// Expires with the list.
  std::weak_ptr<TriggerList*> weak() const { return self_; }

 private:
  Result<TriggerChange> edit_triggers(const TriggerCommand& command);
  void fire(Trigger::Phase phase, const Record& record);
  void settle();

  EventFile& file_;
  std::shared_ptr<HistCatalog> catalog_;
  const HistList& histograms_;
  std::vector<Trigger> triggers_;  ///< Newest first.
  bool needs_record_ = false;
  std::shared_ptr<TriggerList*> self_ = std::make_shared<TriggerList*>(this);
};

}  // namespace utracefs::fs
