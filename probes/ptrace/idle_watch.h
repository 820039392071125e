#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>

namespace utracefs::probes {

/// Tells, without disturbing it, whether a process is idle. It may still wake at any moment.
class IdleWatch {
 public:
  /// Watches it for a millisecond, unless it is running already.
  explicit IdleWatch(pid_t pid);

  /// Whether no thread has run since before that millisecond.
  bool is_still_idle() const;

 private:
  /// The processor time that it has used. Empty if a thread is running, whose own is not up to
  /// date.
  std::optional<std::chrono::nanoseconds> time_used() const;

  pid_t pid_;
  std::optional<std::chrono::nanoseconds> used_;
};

}  // namespace utracefs::probes
