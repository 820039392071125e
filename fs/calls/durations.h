#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace utracefs::fs {

/// How long the calls of one function took, in memory that does not grow with their number.
class Durations {
 public:
  void add(std::uint64_t duration) {
    count(duration, 1);
    widen(duration, duration);
  }
  /// The two halves of add(), for calls that have been counted elsewhere.
  void count(std::uint64_t duration, std::uint64_t calls);
  void widen(std::uint64_t shortest, std::uint64_t longest) {
    shortest_ = std::min(shortest_, shortest);
    longest_ = std::max(longest_, longest);
  }

  std::uint64_t longest() const { return longest_; }
  /// The least duration that `percent` of the calls do not exceed, to within 1/128 of it.
  std::uint64_t percentile(unsigned percent) const;

 private:
  using Octave = std::vector<std::uint64_t>;  ///< Empty until it is used.

  std::vector<Octave> octaves_;  ///< See agent::DurationStep.
  std::uint64_t count_ = 0;
  std::uint64_t shortest_ = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t longest_ = 0;
};

}  // namespace utracefs::fs
