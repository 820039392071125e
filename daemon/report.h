#pragma once

#include <string>

#include "probes/base/result.h"

namespace utracefs::cli {

/// Exit statuses. A subcommand that passes on another program's status uses the last three for
/// its own failures, as env(1) does.
inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;
inline constexpr int kSetUpFailed = 125;
inline constexpr int kCannotExecute = 126;
inline constexpr int kNoSuchProgram = 127;

/// Tells the user, on standard error or else in the system log.
void report(const std::string& message);
void report_to_system_log();

/// Reports the error, and returns `status`.
int fail(const Error& error, int status = kFailed);

}  // namespace utracefs::cli
