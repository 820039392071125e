#include "probes/engine/merger.h"

#include <algorithm>

namespace utracefs::probes {

std::size_t Merger::run(std::span<const std::shared_ptr<Feed>> feeds, std::size_t most) {
  // The time is taken before the heads are read, and later hits wait for the next pass. So if one
  // hit led to another, the second is never delivered without the first.
  Feed::Pass pass{batch_, unwinder_, clock_, clock_.sample(), most, last_time_};
  ready_.clear();
  for (const auto& feed : feeds) feed->begin(pass, ready_);

  const auto is_later = [](const Feed::Stream* a, const Feed::Stream* b) {
    return a->stamp > b->stamp;
  };
  std::ranges::make_heap(ready_, is_later);
  while (pass.hits_left != 0 && !ready_.empty() && ready_.front()->stamp <= pass.now) {
    std::ranges::pop_heap(ready_, is_later);
    Feed::Stream& stream = *ready_.back();
    const std::uint64_t limit =
        ready_.size() > 1 ? std::min(ready_.front()->stamp, pass.now) : pass.now;
    if (stream.feed.take_hits(pass, stream, limit)) {
      std::ranges::push_heap(ready_, is_later);
    } else {
      ready_.pop_back();
    }
  }
  last_time_ = pass.last_time;
  batch_.deliver();
  for (const auto& feed : feeds) feed->report_drops(batch_.consumer());
  return most - pass.hits_left;
}

}  // namespace utracefs::probes
