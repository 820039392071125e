#pragma once

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Times one in HandlerTimes::kPeriod of a thread's handlers, so that the daemon knows what hits
/// cost. Make it inside a Section. `Clock` gives a time as in a RecordHeader.
template <typename Clock>
class Stopwatch {
 public:
  [[gnu::always_inline]] Stopwatch(const ThreadSlot& slot, Clock clock) : clock_(clock) {
    const auto sections = static_cast<std::uint32_t>(slot.sequence.load(std::memory_order_relaxed));
    if (sections % HandlerTimes::kPeriod == 0) [[unlikely]]
      start_ = start(clock);
  }
  [[gnu::always_inline]] ~Stopwatch() {
    if (start_ != 0) [[unlikely]]
      stop(start_, clock_);
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

 private:
  /// Later than now by one reading of the clock, so that the stopwatch does not time itself.
  [[gnu::noinline]] static std::uint64_t start(Clock clock) {
    const std::uint64_t before = clock();
    return 2 * clock() - before;
  }
  [[gnu::noinline]] static void stop(std::uint64_t start, Clock clock) {
    const std::uint64_t end = clock();
    // A handler that took longer has been preempted, has waited for the drain, or has touched new
    // memory, which it does not do again.
    constexpr std::uint64_t kLongest = 25'000;
    if (end - start > kLongest) return;
    HandlerTimes& times = process.data->handler_times;
    ((end & RecordHeader::kNanoseconds) != 0 ? times.nanoseconds : times.ticks)
        .fetch_add(end - start, std::memory_order_relaxed);
  }

  Clock clock_;
  std::uint64_t start_ = 0;
};

}  // namespace utracefs::agent

#pragma GCC visibility pop
