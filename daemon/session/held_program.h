#pragma once

#include <string>
#include <utility>

#include "daemon/system/held_signals.h"
#include "daemon/system/process.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {

/// A traced child whose libraries are loaded, but which runs none of its own code until it is
/// released. So probes can be checked against it, and miss nothing. If this object or this process
/// goes first, the child exits without having run.
class HeldProgram {
 public:
  /// Returns once the program is a target. Otherwise the reason has been reported, and the error
  /// is the exit status to give.
  static Result<HeldProgram, int> start(const std::string& directory, const Words& program,
                                        const HeldSignals& signals);

  Child& child() { return child_; }
  bool is_held() const { return static_cast<bool>(hold_); }
  void release();
  /// Has it exit, and waits for that.
  void cancel();

 private:
  HeldProgram(Child child, UniqueFd hold) : child_(child), hold_(std::move(hold)) {}

  Child child_;
  UniqueFd hold_;
};

}  // namespace utracefs::cli
