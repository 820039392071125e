#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>

#include "fs/calls/budget.h"
#include "fs/control/tap_set.h"

namespace utracefs::fs {

/// Measures what the function tracers cost their targets, and drops functions to keep that within
/// `utracefs/overhead`. Belongs to the strand.
class OverheadKeeper {
 public:
  using CpuTimes = std::unordered_map<pid_t, std::uint64_t>;

  explicit OverheadKeeper(probes::Engine& engine) : engine_(engine) {}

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

 private:
  double cpu_time_of(const CallRecorder::Activity& activity, const CpuTimes& now) const;

  probes::Engine& engine_;
  double percent_ = 0;
  std::optional<OverheadBudget> budget_;
  CpuTimes before_;
  std::map<std::uint64_t, std::shared_ptr<const Tap>> dropped_;
};

}  // namespace utracefs::fs
