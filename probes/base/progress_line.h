#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "probes/base/loop.h"
#include "probes/base/unique_fd.h"

namespace utracefs {

/// A line on a terminal that counts the seconds of a wait. It is erased with this object.
class ProgressLine {
 public:
  ProgressLine(UniqueFd terminal, std::string activity)
      : terminal_(std::move(terminal)), activity_(std::move(activity)) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void count_second();
  void set_activity(std::string activity);

 private:
  UniqueFd terminal_;
  std::string activity_;
  int seconds_ = 0;
};

/// Shows a ProgressLine for a process that is blocked in a request to the daemon, and so cannot.
///
/// Nothing happens in the first second, nor unless that process is in the foreground and its
/// standard error is a terminal. Destroy it before the answer, which lets the process write.
class WaiterProgress {
 public:
  /// Each second, `latest` may give a closer account than `activity`, or "".
  WaiterProgress(Loop& loop, pid_t waiter, std::string activity,
                 std::function<std::string()> latest = {});

 private:
  void count_second();

  std::unique_ptr<ProgressLine> line_;
  std::string activity_;
  std::function<std::string()> latest_;
  Timer timer_;
};

}  // namespace utracefs
