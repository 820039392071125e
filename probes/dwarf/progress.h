#pragma once

#include <cerrno>
#include <functional>
#include <string>

#include "probes/base/result.h"

namespace utracefs::probes {

/// Slow work calls this often, on its own thread, with printable text that says what it is doing.
/// It returns false to cancel the work.
using KeepGoing = std::function<bool(const std::string& doing)>;

/// Fails with EINTR if the work is to stop.
inline Result<void> check_in(const KeepGoing& keep_going, const std::string& doing) {
  if (keep_going && !keep_going(doing)) return Error{EINTR, "interrupted", Cause::kTryAgain};
  return {};
}

}  // namespace utracefs::probes
