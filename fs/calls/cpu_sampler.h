#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "probes/base/result.h"

namespace utracefs::fs {

/// Has the kernel note, at a steady rate of their CPU time, where some processes' threads are.
///
/// That costs the same whatever a function's length, needs no probe, and leaves out waiting. It
/// uses perf_event_open, for user code only.
class CpuSampler {
 public:
  static constexpr std::uint32_t kMaxRate = 2000;
  static constexpr std::size_t kMaxThreads = 256;

  struct Thread {
    pid_t pid = 0;
    pid_t tid = 0;
    std::uint64_t cpu_time = 0;  ///< In the kernel too.
    std::vector<std::uint64_t> addresses;
  };
  struct Harvest {
    std::uint64_t period = 0;  ///< The nanoseconds that one address stands for.
    std::vector<Thread> threads;
    std::uint64_t unsampled_threads = 0;
  };

  /// Fails, with the reason, if the kernel does not let this user take samples.
  static Result<void> check();

  /// `rate` is in samples a second.
  explicit CpuSampler(std::uint32_t rate);
  ~CpuSampler();
  CpuSampler(const CpuSampler&) = delete;
  CpuSampler& operator=(const CpuSampler&) = delete;

  /// Takes the samples so far, and from now on samples the present threads of these processes.
  /// Call it ten times a second.
  Harvest turn(const std::vector<pid_t>& processes);

 private:
  class Event;

  std::uint64_t period_;
  std::map<pid_t, std::unique_ptr<Event>> events_;  ///< By thread.
};

}  // namespace utracefs::fs
