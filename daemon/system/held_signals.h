#pragma once

#include <chrono>
#include <csignal>

#include "daemon/system/process.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {

/// Blocks SIGCHLD and the signals that ask a process to end, so that it can tidy up first.
class HeldSignals {
 public:
  HeldSignals();

  /// For a child, before it executes another program.
  void release() const;
  /// The next signal, or 0 if none comes in time.
  int next(std::chrono::milliseconds limit) const;
  /// Waits for a signal. Returns 0 for SIGCHLD, and for a key press, which children get too.
  int next_from_process() const;
  /// A signalfd for the same signals, which does not block.
  UniqueFd queue() const;
  /// Gives a child five seconds to end, or less if a signal comes. Returns whether it has ended.
  bool await_end(const Child& child) const;

 private:
  sigset_t held_{};
  sigset_t before_{};
};

}  // namespace utracefs::cli
