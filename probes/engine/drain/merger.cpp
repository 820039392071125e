#include "probes/engine/drain/merger.h"

#include <algorithm>

namespace utracefs::probes {
namespace {

constexpr auto kIsLater = [](const Feed::Stream* a, const Feed::Stream* b) {
  return a->stamp > b->stamp;
};

}  // namespace

void Merger::add(std::shared_ptr<Feed> feed) {
  const std::scoped_lock lock(marks_mutex_);
  new_feeds_.push_back(std::move(feed));
}

void Merger::mark(std::function<void()> action) {
  const std::scoped_lock lock(marks_mutex_);
  new_marks_.push_back({clock_.now(), std::move(action)});
  last_look_ = new_marks_.back().stamp + 1;
  ++marks_waiting_;
}

bool Merger::merge_until(Feed::Pass& pass, std::uint64_t stamp) {
  while (!ready_.empty() && ready_.front()->stamp <= stamp) {
    if (pass.hits_left == 0) return false;
    std::ranges::pop_heap(ready_, kIsLater);
    Feed::Stream& stream = *ready_.back();
    const std::uint64_t limit = ready_.size() > 1 ? std::min(ready_.front()->stamp, stamp) : stamp;
    if (stream.feed.take_hits(pass, stream, limit)) {
      std::ranges::push_heap(ready_, kIsLater);
    } else {
      ready_.pop_back();
    }
  }
  return true;
}

std::size_t Merger::run(std::size_t most, const std::function<void()>& on_begun) {
  // The time is taken before the heads are read, and later hits wait for the next pass. So if one
  // hit led to another, the second is never delivered without the first.
  std::unique_lock lock(marks_mutex_);
  const std::uint64_t now = clock_.sample();
  last_look_ = now;
  std::ranges::move(new_marks_, std::back_inserter(marks_));
  new_marks_.clear();
  std::ranges::move(std::exchange(new_feeds_, {}), std::back_inserter(feeds_));
  lock.unlock();

  Feed::Pass pass{batch_, unwinder_, clock_, now, most, last_time_};
  ready_.clear();
  for (const auto& feed : feeds_) feed->begin(pass, ready_);
  std::ranges::make_heap(ready_, kIsLater);
  if (on_begun) on_begun();

  const auto deliver = [&] {
    batch_.deliver();
    for (const auto& feed : feeds_) feed->report_losses(batch_.consumer());
  };
  // Counts have no times, so they are fetched only where someone may be waiting for them.
  const auto deliver_with_counts = [&] {
    deliver();
    for (const auto& feed : feeds_) feed->report_counts();
  };
  for (std::size_t delivered_at = most + 1; !marks_.empty(); marks_.pop_front(), --marks_waiting_) {
    if (!merge_until(pass, std::min(marks_.front().stamp, now))) break;
    if (std::exchange(delivered_at, pass.hits_left) != pass.hits_left) deliver_with_counts();
    marks_.front().action();
  }
  if (marks_.empty()) merge_until(pass, now);
  last_time_ = pass.last_time;
  if (most == SIZE_MAX) {
    deliver_with_counts();
  } else {
    deliver();
  }
  if (!leaving_.empty()) {
    std::ranges::sort(leaving_);
    std::erase_if(feeds_, [this](const auto& feed) {
      return std::ranges::binary_search(leaving_, feed.get());
    });
    leaving_.clear();
  }
  return most - pass.hits_left;
}

}  // namespace utracefs::probes
