#pragma once

#include <sys/types.h>

#include <functional>

#include "probes/base/result.h"

namespace utracefs::probes {

/// Runs `trace`, which may seize threads of `pid`, on a thread that does nothing else meanwhile.
///
/// ptrace can detach only a thread that has stopped, but a tracer's exit detaches them all. So that
/// thread exits if it has any tracee left, and none is traced any more when this returns.
Result<void> on_tracer_thread(pid_t pid, const std::function<Result<void>()>& trace);

}  // namespace utracefs::probes
