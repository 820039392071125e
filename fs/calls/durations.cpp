#include "fs/calls/durations.h"

#include <algorithm>
#include <bit>

namespace utracefs::fs {

void Durations::add(std::uint64_t duration) {
  const auto octave = static_cast<std::size_t>(std::bit_width(duration >> kStepBits));
  if (octave >= octaves_.size()) octaves_.resize(octave + 1);
  constexpr std::size_t kSteps = std::size_t{1} << kStepBits;
  Octave& steps = octaves_[octave];
  if (steps.empty()) steps.resize(kSteps);
  ++steps[(octave == 0 ? duration : duration >> (octave - 1)) % kSteps];
  ++count_;
  shortest_ = std::min(shortest_, duration);
  longest_ = std::max(longest_, duration);
}

std::uint64_t Durations::percentile(unsigned percent) const {
  const std::uint64_t rank = std::max<std::uint64_t>((count_ * percent + 99) / 100, 1);
  if (rank >= count_) return longest_;
  std::uint64_t seen = 0;
  for (std::size_t octave = 0; octave < octaves_.size(); ++octave) {
    const Octave& steps = octaves_[octave];
    for (std::uint64_t step = 0; step < steps.size(); ++step) {
      seen += steps[step];
      if (seen < rank) continue;
      if (octave == 0) return step;
      const std::uint64_t width = std::uint64_t{1} << (octave - 1);
      return std::clamp((steps.size() + step) * width + width / 2, shortest_, longest_);
    }
  }
  return longest_;
}

}  // namespace utracefs::fs
