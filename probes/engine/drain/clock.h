#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace utracefs::probes {

/// Turns agents' time stamps into nanoseconds of CLOCK_MONOTONIC. For one thread at a time.
///
/// Stamps are raw TSC values where the TSC is invariant and the kernel trusts it, and otherwise,
/// or with UTRACEFS_CLOCK=monotonic in the environment, nanoseconds already.
class StampClock {
 public:
  StampClock();

  bool uses_tsc() const { return uses_tsc_; }

  /// The present as a stamp. For any thread.
  std::uint64_t now() const;
  /// The nanoseconds in 2^32 ticks, as far as that is known by now. For any thread.
  std::uint64_t tick_rate() const;
  /// Reads both clocks, and returns the present as a stamp.
  std::uint64_t sample();
  /// For a stamp from before the last sample. The nearer it is, the more exact.
  std::uint64_t to_nanoseconds(std::uint64_t stamp) const {
    __extension__ using Wide = unsigned __int128;
    const auto age = static_cast<std::uint64_t>(Wide{last_.stamp - stamp} * scale_ >> kScaleBits);
    return age < last_.nanoseconds ? last_.nanoseconds - age : 0;
  }
  /// For a time near the last sample, from a thread that may not read the TSC.
  std::uint64_t from_nanoseconds(std::uint64_t nanoseconds) const {
    __extension__ using Wide = __int128;
    const Wide ahead = Wide{nanoseconds} - last_.nanoseconds;
    const Wide stamp = last_.stamp + ahead * (Wide{1} << kScaleBits) / std::max<Wide>(scale_, 1);
    return static_cast<std::uint64_t>(std::clamp<Wide>(stamp, 1, INT64_MAX));
  }

 private:
  static constexpr int kScaleBits = 32;

  struct Sample {
    std::uint64_t stamp = 0;
    std::uint64_t nanoseconds = 0;
  };

  Sample read() const;
  static double scale_between(Sample first, Sample second);

  bool uses_tsc_;
  Sample first_;
  Sample base_;
  Sample last_;
  std::uint64_t scale_ = std::uint64_t{1} << kScaleBits;
  std::atomic<std::uint64_t> settled_scale_ = 0;  ///< 0 during the first second.
};

}  // namespace utracefs::probes
