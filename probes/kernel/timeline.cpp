#include "probes/kernel/timeline.h"

#include <algorithm>

namespace utracefs::probes::kernel {
namespace {

constexpr auto kComesLater = [](const auto* a, const auto* b) {
  return std::pair(a->reader->time(), !a->is_old) > std::pair(b->reader->time(), !b->is_old);
};

}  // namespace

void Timeline::post(std::function<void(std::uint64_t)> change) {
  const std::scoped_lock lock(changes_mutex_);
  changes_.emplace_back([change = std::move(change), time = now()] { change(time); });
}

void Timeline::route(std::uint16_t type, std::shared_ptr<Event> event) {
  post([this, type, event = std::move(event)](auto) { routes_[type] = event; });
}

void Timeline::connect(std::shared_ptr<Event> event, std::shared_ptr<const Outlet> outlet) {
  post([this, event = std::move(event), outlet = std::move(outlet)](auto) {
    std::erase_if(event->outlets, [this](const auto& each) { return each->until <= passed_; });
    event->outlets.push_back(outlet);
  });
}

void Timeline::add_instance(Readers readers) {
  ++instances_;
  post([this, readers = std::make_shared<Readers>(std::move(readers))](auto) {
    if (!streams_.empty()) handover_.emplace();
    for (Stream& stream : streams_) stream.is_old = true;
    for (auto& reader : *readers) streams_.push_back({std::move(reader)});
  });
}

void Timeline::reach(std::uint64_t Handover::* moment) {
  post([this, moment](std::uint64_t time) {
    if (handover_) *handover_.*moment = time;
  });
}

void Timeline::cancel_handover() {
  post([this](auto) { close_instance(false); });
}

void Timeline::close_instance(bool old) {
  std::erase_if(streams_, [old](const Stream& stream) { return stream.is_old == old; });
  for (Stream& stream : streams_) stream.is_old = false;
  handover_.reset();
  find_ready_streams();
  --instances_;
}

void Timeline::find_ready_streams() {
  ready_.clear();
  for (Stream& stream : streams_) {
    if (!stream.reader->record().empty() || stream.reader->next()) ready_.push_back(&stream);
  }
  std::ranges::make_heap(ready_, kComesLater);
}

void Timeline::poll() {
  // A change that misses this poll has a later time than any record that the poll lets through.
  std::unique_lock lock(changes_mutex_);
  polled_ = now();
  const auto changes = std::exchange(changes_, {});
  lock.unlock();
  for (const auto& change : changes) change();
  find_ready_streams();
}

void Timeline::advance(std::uint64_t time) {
  if (time > polled_) poll();
  deliver_until(time);
  if (handover_ && time > handover_->end) close_instance(true);
}

void Timeline::on_hits(std::span<const Hit> hits) {
  if (hits.empty()) return;
  if (hits.back().time > polled_) poll();
  while (!hits.empty()) {
    deliver_until(hits.front().time);
    std::size_t count = 1;
    while (count < hits.size() && !has_record_by(hits[count].time)) ++count;
    pass_on(hits.first(count));
    hits = hits.subspan(count);
  }
}

void Timeline::pass_on(std::span<const Hit> hits) {
  // A handler that was preempted publishes late, and time must not go back.
  for (; !hits.empty() && hits.front().time <= last_time_; hits = hits.subspan(1)) {
    Hit late = hits.front();
    late.time = ++last_time_;
    ForwardingConsumer::on_hits({&late, 1});
  }
  if (hits.empty()) return;
  ForwardingConsumer::on_hits(hits);
  last_time_ = hits.back().time;
}

void Timeline::deliver_until(std::uint64_t time) {
  time = std::min(time, polled_);
  while (has_record_by(time)) {
    std::ranges::pop_heap(ready_, kComesLater);
    deliver(*ready_.back());
    if (ready_.back()->reader->next()) {
      std::ranges::push_heap(ready_, kComesLater);
    } else {
      ready_.pop_back();
    }
  }
  passed_ = std::max(passed_, time);
}

void Timeline::deliver(const Stream& stream) {
  CpuReader& reader = *stream.reader;
  const std::uint64_t made = reader.time();
  RawRecord record = {reader.record(), nullptr, made, reader.cpu()};
  const auto type = record.at<std::uint16_t>(0);
  const auto tid = record.at<pid_t>(RawRecord::kTidOffset);
  // During a handover a loss may be counted twice, but is never left out.
  dispatcher_.count_lost(record.cpu, reader.take_lost());
  if (handover_) {
    constexpr std::size_t kFlagsOffset = 2;
    constexpr std::uint8_t kInterruptFlags = 0x08 | 0x10 | 0x40;  // hard, soft and non-maskable
    const Handover::Key key = {tid != 0 ? tid : -static_cast<pid_t>(record.cpu), type,
                               record.at<std::uint8_t>(kFlagsOffset) & kInterruptFlags};
    if (!(stream.is_old ? handover_->takes_old(key, made) : handover_->takes_new(key, made)))
      return;
  }
  const auto route = routes_.find(type);
  if (route == routes_.end()) return;
  record.time = last_time_ = std::max(made, last_time_ + 1);
  dispatcher_.dispatch(*route->second, record, made);
}

}  // namespace utracefs::probes::kernel
