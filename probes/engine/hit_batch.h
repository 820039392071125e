#pragma once

#include <memory>
#include <vector>

#include "probes/elf/unwinder.h"
#include "probes/hit.h"
#include "probes/probe.h"

namespace utracefs::probes {

/// Hits on their way to the consumer, and the private copies of what they point to.
class HitBatch {
 public:
  explicit HitBatch(HitConsumer& consumer)
      : consumer_(consumer), hits_(kHits), data_(kDataBytes), frames_(kFrames) {}

  HitConsumer& consumer() const { return consumer_; }

  /// The next hit, and room for its data and stack. It counts once it is added.
  Hit& next_hit() { return hits_[count_]; }
  std::uint8_t* next_data() { return &data_[data_used_]; }
  GlobalAddress* next_frames() { return &frames_[frames_used_]; }
  void add() {
    const Hit& hit = hits_[count_++];
    data_used_ += hit.data.size();
    frames_used_ += hit.stack.size();
    if (count_ == kHits || data_used_ + 2 * kMaxDataBytes > kDataBytes ||
        frames_used_ + Unwinder::kMaxFrames > kFrames) {
      deliver();
    }
  }

  void deliver() {
    if (count_ != 0) consumer_.on_hits({hits_.data(), count_});
    count_ = data_used_ = frames_used_ = 0;
  }

 private:
  /// Small enough to stay in the first-level cache.
  static constexpr std::size_t kHits = 128;
  static constexpr std::size_t kDataBytes = 32768;
  static constexpr std::size_t kFrames = 2048;

  HitConsumer& consumer_;
  std::vector<Hit> hits_;
  std::vector<std::uint8_t> data_;
  std::vector<GlobalAddress> frames_;
  std::size_t count_ = 0;
  std::size_t data_used_ = 0;
  std::size_t frames_used_ = 0;
};

}  // namespace utracefs::probes
