#pragma once

#include <linux/filter.h>

#include <span>

#include "probes/base/result.h"
#include "probes/ptrace/tracee.h"

namespace utracefs::probes {

struct NamedCall {
  int number;
  const char* name;
};

/// Whether `filter` kills or signals a thread for the call `number`, given some arguments.
bool filter_may_kill(std::span<const sock_filter> filter, int number);

/// Fails if seccomp might kill the stopped thread for one of `calls`.
///
/// Reading filters takes CAP_SYS_ADMIN. Without that, the thread may have up to `trusted` of them:
/// those of the container that it shares with the daemon, or all if the user vouches for them.
Result<void> check_seccomp(const Tracee& tracee, std::span<const NamedCall> calls,
                           std::uint64_t trusted);

/// How many seccomp filters a thread has.
std::uint64_t count_filters_of(pid_t tid);

}  // namespace utracefs::probes
