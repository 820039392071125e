#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>

#include "probes/base/result.h"

namespace utracefs::fs {

/// Nanoseconds of CLOCK_MONOTONIC, in which hits are timed.
std::uint64_t monotonic_time();
/// As "    4.203302", to the nearest microsecond.
std::string seconds_text(std::uint64_t nanoseconds);

/// The clock that `trace_clock` selects.
class TraceClock {
 public:
  Result<void> select(std::string_view name);
  std::string_view name() const;
  /// The content of `trace_clock`.
  std::string choices() const;
  bool in_nanoseconds() const { return source_ != kCounter; }

  /// The stamp for a record made at a monotonic_time().
  std::uint64_t stamp(std::uint64_t time) {
    return source_ == CLOCK_MONOTONIC ? time : convert(time);
  }

  /// Stands for no clock, but a count of the stamps.
  static constexpr clockid_t kCounter = -1;

 private:
  std::uint64_t convert(std::uint64_t time);

  std::size_t choice_ = 0;
  clockid_t source_ = CLOCK_MONOTONIC;
  std::uint64_t count_ = 0;
  std::uint64_t offset_ = 0;
  std::uint64_t offset_expiry_ = 0;
};

}  // namespace utracefs::fs
