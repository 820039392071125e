#include "probes/engine/drain/clock.h"

#include <cpuid.h>

#include <cmath>
#include <cstdlib>
#include <ctime>

#include "probes/arch/agent.h"
#include "probes/base/text.h"

namespace utracefs::probes {
namespace {

std::uint64_t monotonic_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<std::uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec);
}

bool tsc_is_usable() {
  const char* const choice = secure_getenv("UTRACEFS_CLOCK");
  if (choice != nullptr && std::string_view(choice) == "monotonic") return false;
  unsigned int words[4] = {};
  constexpr unsigned int kPowerLeaf = 0x80000007;
  constexpr unsigned int kInvariantTsc = 1U << 8;
  const bool invariant = __get_cpuid(kPowerLeaf, &words[0], &words[1], &words[2], &words[3]) != 0 &&
                         (words[3] & kInvariantTsc) != 0;
  // The kernel withdraws the TSC from this list when it sees it drift between CPUs.
  const auto sources =
      read_file("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  return invariant && (!sources || sources->find("tsc ") != std::string::npos);
}

}  // namespace

StampClock::StampClock()
    : uses_tsc_(tsc_is_usable()), first_(read()), base_(first_), last_(first_) {}

StampClock::Sample StampClock::read() const {
  if (!uses_tsc_) {
    const std::uint64_t now = monotonic_nanoseconds();
    return {now, now};
  }
  // An interrupt between the two readings would skew the pair.
  constexpr std::uint64_t kUndisturbedCycles = 1000;
  for (int attempt = 0;; ++attempt) {
    const std::uint64_t before = machine::read_tsc_in_order();
    const std::uint64_t nanoseconds = monotonic_nanoseconds();
    const std::uint64_t cycles = machine::read_tsc_in_order() - before;
    if (cycles < kUndisturbedCycles || attempt == 3) return {before + cycles / 2, nanoseconds};
  }
}

std::uint64_t StampClock::now() const {
  return uses_tsc_ ? machine::read_tsc_in_order() : monotonic_nanoseconds();
}

double StampClock::scale_between(Sample first, Sample second) {
  return std::ldexp(static_cast<double>(second.nanoseconds - first.nanoseconds) /
                        static_cast<double>(std::max<std::uint64_t>(second.stamp - first.stamp, 1)),
                    kScaleBits);
}

std::uint64_t StampClock::tick_rate() const {
  const std::uint64_t settled = settled_scale_.load(std::memory_order_relaxed);
  return settled != 0 ? settled : static_cast<std::uint64_t>(scale_between(first_, read()));
}

std::uint64_t StampClock::sample() {
  last_ = read();
  if (!uses_tsc_ || last_.stamp <= base_.stamp) return last_.stamp;
  const std::uint64_t elapsed = last_.nanoseconds - base_.nanoseconds;
  const double scale = scale_between(base_, last_);
  const bool settled = settled_scale_.load(std::memory_order_relaxed) != 0;
  // After a suspend, one clock has jumped. The rate is the same, but needs a new base.
  constexpr std::uint64_t kSettled = 1'000'000'000;
  if (settled && std::abs(scale / static_cast<double>(scale_) - 1) > 0.001) {
    base_ = last_;
  } else if (!settled || elapsed > kSettled) {
    scale_ = static_cast<std::uint64_t>(scale);
    if (elapsed > kSettled) settled_scale_.store(scale_, std::memory_order_relaxed);
  }
  return last_.stamp;
}

}  // namespace utracefs::probes
