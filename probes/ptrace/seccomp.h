#pragma once

#include <optional>
#include <span>
#include <vector>

#include "probes/abi/seccomp_filter.h"
#include "probes/base/remote_memory.h"
#include "probes/base/result.h"
#include "probes/ptrace/tracee.h"

namespace utracefs::probes {

struct NamedCall {
  int number;
  const char* name;
};

/// Fails if seccomp might kill the stopped thread for one of `calls`.
///
/// Reading filters takes CAP_SYS_ADMIN. Without that, the thread may have up to `trusted` of them:
/// those of the container that it shares with the daemon, or all if the user vouches for them.
Result<void> check_seccomp(const Tracee& tracee, std::span<const NamedCall> calls,
                           std::uint64_t trusted);

/// The worst that the filters of any thread of `pid` may do to each of `calls`.
///
/// Blocks for a pause, which the process does not notice, if it has a filter. Empty if that is
/// unknown: the caller lacks CAP_SYS_ADMIN or has a filter itself, or a thread cannot be stopped.
std::optional<std::vector<agent::FilterVerdict>> judge_filters_of(pid_t pid,
                                                                  const RemoteMemory& memory,
                                                                  std::span<const NamedCall> calls);

/// Whether process_vm_readv works under the calling thread's filters. If it has any, this blocks
/// while a throw-away child tries the call.
bool own_filters_allow_reading_memory();

/// How many seccomp filters a thread has.
std::uint64_t count_filters_of(pid_t tid);
/// Whether it has more than the caller, with whom it may share those of a container.
bool has_filter_of_its_own(pid_t tid);

}  // namespace utracefs::probes
