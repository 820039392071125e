#pragma once

#include <algorithm>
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

  /// The next hit, and room for its data. It counts once it is added.
  Hit& next_hit() { return hits_[count_]; }
  std::uint8_t* next_data() { return &data_[data_used_]; }
  /// A copy of the next hit's stack.
  std::span<const GlobalAddress> keep(std::span<const GlobalAddress> stack) {
    const auto start = frames_.begin() + static_cast<std::ptrdiff_t>(frames_used_);
    frames_used_ += stack.size();
    return {start, std::ranges::copy(stack, start).out};
  }
  void add(std::size_t data_size) {
    data_used_ += data_size;
    if (++count_ == kHits || data_used_ + 2 * kMaxDataBytes > kDataBytes ||
        frames_used_ + Unwinder::kMaxFrames > kFrames) [[unlikely]] {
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
