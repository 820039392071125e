#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "probes/base/remote_memory.h"
#include "probes/ptrace/code_writer.h"
#include "probes/ptrace/frame_scan.h"
#include "probes/ptrace/tracee.h"

namespace utracefs::probes {

/// A process of which no thread can run its own code.
class PausedProcess {
 public:
  using Move = std::function<RemoteAddress(RemoteAddress)>;

  /// Passes every address at which a thread will go on through `move`, and makes it go on at the
  /// result: its instruction pointer, and those that signals have saved anywhere in its memory.
  /// Both addresses must lead to the same. Fails with kTryAgain if one cannot be changed now.
  ///
  /// Call it first. Unless its memory is small, the process runs again while that is searched.
  /// If any of `strays` is found, it moves no saved context and fails.
  virtual Result<void> move_threads(const Move& move, StrayAddresses* strays = nullptr) = 0;
  /// It lasts until the pause ends.
  virtual Result<CodeWriter> code_writer(CodeAccess access) = 0;
  /// Fails with kTryAgain if a thread is held in a sleep, and not in a ptrace stop.
  virtual Result<void> for_each_thread(const std::function<Result<void>(Tracee&)>& visit) = 0;

 protected:
  ~PausedProcess() = default;
};

/// Stops every thread of `pid`, calls `work`, and lets them go on without their noticing.
///
/// It gives up on threads that do not stop within some tens of milliseconds, or a second under
/// load, and leaves the process running if the caller is killed. Different processes can be paused
/// at once. `work` may run on another thread, while this one waits. Fails with EBUSY and kTryAgain
/// if a stop now would cut a system call short, and names any other obstacle.
Result<void> with_process_paused(pid_t pid, const RemoteMemory& memory,
                                 const std::function<Result<void>(PausedProcess&)>& work);

}  // namespace utracefs::probes
