#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace utracefs::fs {

/// What one traced function did in a stretch of time. Times are nanoseconds.
struct FunctionLoad {
  double cost = 0;           ///< What its probes took from the targets.
  double mean_duration = 0;  ///< Of its calls; 0 if that is not known.
};

/// Decides which functions to stop tracing, so that tracing keeps to a share of the CPU time.
///
/// What was not spent is saved, up to a limit, so a short burst of calls drops nothing.
class OverheadBudget {
 public:
  explicit OverheadBudget(double percent) : share_(percent / 100) {}

  /// Takes the functions that were called while the targets used `cpu_time`, probes included.
  /// Returns the indexes of those to drop.
  std::vector<std::size_t> settle(std::span<const FunctionLoad> loads, double cpu_time);

 private:
  static constexpr double kMostSaved = 2e6;

  double share_;
  double saved_ = kMostSaved;
};

}  // namespace utracefs::fs
