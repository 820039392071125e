#include "fs/calls/durations.h"

#include <algorithm>

#include "probes/abi/sums.h"

namespace utracefs::fs {

void Durations::count(std::uint64_t duration, std::uint64_t calls) {
  const agent::DurationStep place(duration);
  if (place.octave >= octaves_.size()) octaves_.resize(place.octave + 1);
  Octave& steps = octaves_[place.octave];
  if (steps.empty()) steps.resize(agent::DurationStep::kSteps);
  steps[place.step] += calls;
  count_ += calls;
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
      return std::min(std::max((steps.size() + step) * width + width / 2, shortest_), longest_);
    }
  }
  return longest_;
}

}  // namespace utracefs::fs
