#pragma once

#include "probes/engine/clock.h"
#include "probes/engine/feed.h"

namespace utracefs::probes {

/// Delivers the hits of several feeds in time order. For one thread at a time.
class Merger {
 public:
  explicit Merger(HitConsumer& consumer) : batch_(consumer) {}

  bool uses_tsc() const { return clock_.uses_tsc(); }

  /// Delivers the hits that were published before the call, or the first `most` of them. Returns
  /// how many.
  std::size_t run(std::span<const std::shared_ptr<Feed>> feeds, std::size_t most = SIZE_MAX);

 private:
  StampClock clock_;
  HitBatch batch_;
  Unwinder unwinder_;
  std::vector<Feed::Stream*> ready_;
  std::uint64_t last_time_ = 0;
};

}  // namespace utracefs::probes
