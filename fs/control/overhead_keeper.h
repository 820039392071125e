#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "fs/calls/budget.h"
#include "fs/control/tap_set.h"

namespace utracefs::fs {

class ProbeDefinition;

/// Measures what tracing costs the targets, and drops functions and events' probes to keep that
/// within `utracefs/overhead`. Belongs to the strand.
class OverheadKeeper {
 public:
  using CpuTimes = std::unordered_map<pid_t, std::uint64_t>;

  struct DroppedProbe {
    std::weak_ptr<const ProbeDefinition> definition;
    std::uint32_t disarmings = 0;  ///< Its count of those when it was dropped.
  };

  OverheadKeeper(probes::Engine& engine, Model& model) : engine_(engine), model_(model) {}

  double percent() const { return percent_; }
  /// 0 means no budget. What has been dropped stays so.
  void set_percent(double percent);
  /// Tracing starts anew, with nothing dropped.
  void restart();

  /// The CPU time that each target has used until now. Empty while there is no budget.
  CpuTimes read_cpu_times() const;
  /// Judges the hits up to when `now` was read, and returns whether it has dropped a function.
  /// Under the DrainLock.
  bool settle(const TapSet& taps, const CallRecorder::Activity& activity, CpuTimes now);

  /// By the function's address.
  const std::map<std::uint64_t, std::shared_ptr<const Tap>>& dropped() const { return dropped_; }
  /// They stay off until their event is next enabled.
  const std::map<probes::ProbeId, DroppedProbe>& dropped_probes() const { return dropped_probes_; }

 private:
  /// A tap or an event's probe, and its hits since the last look.
  struct Payer {
    Tap::Load load;
    std::shared_ptr<const Tap> tap;
    ProbeDefinition* definition = nullptr;
  };

  void add_probes(std::vector<Payer>& payers);
  void drop(const Payer& payer);
  double cpu_time_of(const CallRecorder::Activity& activity, const CpuTimes& now,
                     bool of_all) const;

  probes::Engine& engine_;
  Model& model_;
  double percent_ = 0;
  std::optional<OverheadBudget> budget_;
  CpuTimes before_;
  /// The handlers' time and the hits' shares of it, in sums that fade.
  double recent_time_ = 0;
  double recent_shares_ = 0;
  std::map<std::uint64_t, std::shared_ptr<const Tap>> dropped_;
  std::map<probes::ProbeId, DroppedProbe> dropped_probes_;
  /// ProbeDefinition::hits at the last look. Nothing before the first.
  std::optional<std::unordered_map<probes::ProbeId, std::uint64_t>> probe_hits_;
};

}  // namespace utracefs::fs
