#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "probes/base/remote_memory.h"
#include "probes/ptrace/tracee.h"

namespace utracefs::probes {

/// A process of which no thread can run its own code.
class PausedProcess {
 public:
  using Move = std::function<RemoteAddress(RemoteAddress)>;

  /// Passes every address at which a thread will go on through `move`, and makes it go on at the
  /// result: its instruction pointer, and those in the signal frames on its stacks. Fails with
  /// kTryAgain if one cannot be changed now.
  virtual Result<void> move_threads(const Move& move) = 0;
  /// Fails with kTryAgain if a thread is held in a sleep, and not in a ptrace stop.
  virtual Result<void> for_each_thread(const std::function<Result<void>(Tracee&)>& visit) = 0;

 protected:
  ~PausedProcess() = default;
};

/// Stops every thread of `pid`, calls `work`, and lets them go on without their noticing.
///
/// Returns within some tens of milliseconds, whatever the target does, and leaves it running if
/// the caller is killed. `work` may run on another thread, while this one waits. Fails with EBUSY
/// and kTryAgain if a stop now would cut a system call short, and names any other obstacle.
Result<void> with_process_paused(pid_t pid, const RemoteMemory& memory,
                                 const std::function<Result<void>(PausedProcess&)>& work);

/// The same, but a thread whose call a stop would cut short is left in it, and may wake.
Result<void> with_most_threads_paused(pid_t pid, const RemoteMemory& memory,
                                      const std::function<Result<void>()>& work);

}  // namespace utracefs::probes
