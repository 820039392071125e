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
/// Reading a filter takes CAP_SYS_ADMIN. A thread with unreadable filters passes only if it has as
/// many as this process, as it does when both have just those of their container.
Result<void> check_seccomp(const Tracee& tracee, std::span<const NamedCall> calls);

}  // namespace utracefs::probes
