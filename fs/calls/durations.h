#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace utracefs::fs {

/// How long the calls of one function took, in memory that does not grow with their number.
class Durations {
 public:
  void add(std::uint64_t duration);

  std::uint64_t longest() const { return longest_; }
  /// The least duration that `percent` of the calls do not exceed, to within 1/128 of it.
  std::uint64_t percentile(unsigned percent) const;

 private:
  /// Each power of two is cut into 2^kStepBits steps.
  static constexpr unsigned kStepBits = 6;
  using Octave = std::vector<std::uint64_t>;  ///< Empty until it is used.

  std::vector<Octave> octaves_;  ///< The first counts in steps of 1, from 0.
  std::uint64_t count_ = 0;
  std::uint64_t shortest_ = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t longest_ = 0;
};

}  // namespace utracefs::fs
