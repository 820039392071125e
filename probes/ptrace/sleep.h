#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>

#include "probes/arch/thread.h"

/// Where a thread sleeps and since when, as /proc tells it.
namespace utracefs::probes {

/// A thread that is off the processor, inside a system call.
struct Sleep {
  SystemCall call;
  RemoteAddress sp;
  RemoteAddress ip;
};
std::optional<Sleep> sleep_of(pid_t tid);

/// How long a thread had slept at least, when it was looked at.
struct SleepTime {
  std::chrono::nanoseconds length{};
  std::uint64_t switches = 0;

  /// Whether the thread has done nothing since but wake and enter a ptrace stop.
  bool ended_in_this_stop(pid_t tid) const;
};

/// Measures sleeps by the scheduler's record of when a thread last ran.
///
/// That clock differs between processors, so this moves the calling thread to each one that it
/// needs, once.
class SleepClock {
 public:
  /// Zero if the kernel does not tell.
  SleepTime measure(pid_t tid);

 private:
  std::chrono::nanoseconds now_on(int cpu);

  std::map<int, std::chrono::nanoseconds> now_;
};

}  // namespace utracefs::probes
