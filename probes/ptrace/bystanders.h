#pragma once

#include <map>

#include "probes/ptrace/held_threads.h"
#include "probes/ptrace/safe_moment.h"

namespace utracefs::probes {

/// Holds a process's other threads while a borrowed one is in dlopen.
///
/// If one of them forked meanwhile, the child would get half of that dlopen. If one entered a
/// callback of the loader's, it could wait there for a lock that the borrowed thread holds. For use
/// inside on_tracer_thread.
class Bystanders {
 public:
  Bystanders(pid_t pid, pid_t borrowed, const RemoteMemory& memory, SafeMoment& moment)
      : pid_(pid), borrowed_(borrowed), memory_(memory), moment_(moment) {}

  /// It tries to find each where it holds no lock that dlopen needs. One that a stop would disturb
  /// is left asleep.
  Result<void> hold();
  void release() { held_.clear(); }

 private:
  Result<void> hold_one(pid_t tid, const std::vector<MapEntry>& map);

  pid_t pid_;
  pid_t borrowed_;
  const RemoteMemory& memory_;
  SafeMoment& moment_;
  std::map<pid_t, HeldThreads> held_;
};

}  // namespace utracefs::probes
