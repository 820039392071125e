#include "probes/engine/merger.h"

#include <algorithm>

namespace utracefs::probes {

std::size_t Merger::run(std::span<const std::shared_ptr<Feed>> feeds, std::size_t most) {
  // The time is taken before the heads are read, and later hits wait for the next pass. So if one
  // hit led to another, the second is never delivered without the first.
  const Feed::Pass pass{batch_, unwinder_, clock_.sample()};
  ready_.clear();
  for (const auto& feed : feeds) feed->begin(pass, ready_);
  std::size_t count = 0;

  const auto is_later = [](const Feed::Stream* a, const Feed::Stream* b) {
    return a->stamp > b->stamp;
  };
  std::ranges::make_heap(ready_, is_later);
  while (count < most && !ready_.empty() && ready_.front()->stamp <= pass.now) {
    std::ranges::pop_heap(ready_, is_later);
    Feed::Stream& stream = *ready_.back();
    const std::uint64_t limit =
        ready_.size() > 1 ? std::min(ready_.front()->stamp, pass.now) : pass.now;
    bool more = true;
    for (; more && stream.stamp <= limit && count < most; ++count) {
      // A handler that was preempted publishes late. Its hit moves to a time when it still ran.
      last_time_ = std::max(last_time_, clock_.to_nanoseconds(stream.stamp));
      more = stream.feed.take_hit(pass, stream, last_time_);
    }
    if (more) {
      std::ranges::push_heap(ready_, is_later);
    } else {
      ready_.pop_back();
    }
  }
  batch_.deliver();
  for (const auto& feed : feeds) feed->report_drops(batch_.consumer());
  return count;
}

}  // namespace utracefs::probes
