#include "probes/engine/drain/call_summer.h"

#include <sys/mman.h>

#include <algorithm>

#include "probes/engine/drain/feed.h"
#include "probes/engine/drain/sums_reader.h"

namespace utracefs::probes {
namespace {

/// Gives back the area's pages, which leaves it all zeros.
void empty_sums(agent::SumsArea area) { madvise(&area.header(), area.size(), MADV_REMOVE); }

void read_threads(const Feed& feed, agent::SumsArea area, SumsReader::Detail detail,
                  const std::function<void(SummedThread&, std::uint32_t slot)>& visit) {
  SumsReader reader(area, cpu_count());
  for (std::uint32_t slot = 0, used = feed.shared().slots_used(); slot < used; ++slot) {
    if (std::optional<SummedThread> thread = reader.read(slot, detail)) visit(*thread, slot);
  }
}

/// How far a target's counter has got since `last`. The target may have set it back.
std::uint64_t growth(std::uint64_t& last, std::uint64_t now) {
  return now - std::min(std::exchange(last, now), now);
}

}  // namespace

agent::SumsArea CallSummer::Target::area() const {
  const SharedMemory& shared = feed->shared();
  return {shared.data_region.bytes() + agent::Geometry::sums_offset(), shared.geometry.sums_size()};
}

agent::SumClock CallSummer::read_clock() {
  const std::uint64_t stamp = stamps_.sample();
  const std::uint64_t nanoseconds = stamps_.to_nanoseconds(stamp);
  constexpr std::uint64_t kAhead = std::uint64_t{1} << 30;
  const std::uint64_t ticks = stamps_.from_nanoseconds(nanoseconds + kAhead) - stamp;
  agent::SumClock clock{(kAhead << 32) / std::max<std::uint64_t>(ticks, 1), 0};
  clock.offset = nanoseconds - clock.scaled(stamp);
  return clock;
}

std::uint64_t CallSummer::now() const { return clock_.nanoseconds(stamps_.now()); }

void CallSummer::add(std::shared_ptr<Feed> feed) {
  const std::scoped_lock lock(mutex_);
  Target& target = targets_[feed.get()];
  target.feed = std::move(feed);
  if (is_on_) open(target);
}

void CallSummer::let_go(const Feed& feed) {
  const std::scoped_lock lock(mutex_);
  const auto target = targets_.find(&feed);
  if (target == targets_.end()) return;
  close(target->second, [this](SummedThread& thread, std::uint32_t /*slot*/) {
    ended_.push_back(std::move(thread));
  });
  targets_.erase(target);
}

void CallSummer::open(Target& target) const {
  // A handler that is still at work on the last sums would spoil the new ones. Such a target's hits
  // go to its rings this time.
  const agent::Data& data = target.feed->shared().data();
  if (std::ranges::any_of(target.stragglers, [&](const auto& straggler) {
        return data.slots[straggler.first].sequence.load() == straggler.second;
      })) {
    return;
  }
  if (!std::exchange(target.stragglers, {}).empty()) empty_sums(target.area());
  agent::SumsHeader& header = target.area().header();
  header.counts_callees = counts_callees_ ? 1 : 0;
  header.clock = clock_;
  header.is_on.store(1, std::memory_order_release);  // pairs with ThreadSums::cell_of
  target.is_summing = true;
}

void CallSummer::close(Target& target,
                       const std::function<void(SummedThread&, std::uint32_t)>& visit) {
  if (!target.is_summing) return;
  target.area().header().is_on = 0;
  const SharedMemory& shared = target.feed->shared();
  for (std::uint32_t slot = 0, used = shared.slots_used(); slot < used; ++slot) {
    const std::uint64_t sequence = shared.data().slots[slot].sequence;
    if (sequence % 2 != 0) target.stragglers.emplace_back(slot, sequence);
  }
  loads_.push_back(take_load(target));
  read_threads(*target.feed, target.area(), SumsReader::Detail::kOpenCalls,
               [&](SummedThread& thread, std::uint32_t slot) {
                 const bool is_owned = shared.data().owners[slot] != agent::Owner::kFree;
                 thread.last_seen = is_owned ? now() : thread.last_change;
                 visit(thread, slot);
               });
  empty_sums(target.area());
  target.functions.clear();
  target.is_summing = false;
}

void CallSummer::start(bool counts_callees) {
  const std::scoped_lock lock(mutex_);
  is_on_ = true;
  counts_callees_ = counts_callees;
  clock_ = read_clock();
  for (auto& [feed, target] : targets_) open(target);
}

void CallSummer::stop() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(is_on_, false)) return;
  for (auto& [feed, target] : targets_) target.area().header().is_on = 0;
  // From here on, a handler that has seen it on has an odd counter, or is done.
  barrier_in_targets();
}

void CallSummer::finish(const Visit& visit) {
  stop();
  take_ended(visit);
  const std::scoped_lock lock(mutex_);
  // The two clocks have drifted apart, and the hits that follow will have the other.
  const std::uint64_t drift = read_clock().nanoseconds(stamps_.now()) - now();
  for (auto& [key, target] : targets_) {
    const Feed& feed = *target.feed;
    close(target, [&](SummedThread& thread, std::uint32_t slot) {
      if (feed.shared().data().owners[slot] != agent::Owner::kFree) thread.tid = feed.tid_in(slot);
      thread.space = &feed.space();
      thread.last_change += drift;
      thread.last_seen += drift;
      for (SummedThread::Call& call : thread.open_calls) {
        call.start += drift;
        if (call.removed_at != 0) call.removed_at += drift;
      }
      visit(thread);
    });
  }
}

void CallSummer::remove(const std::vector<std::uint16_t>& functions) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t time = now();
  for (auto& [feed, target] : targets_) {
    if (!target.is_summing || functions.empty()) continue;
    agent::SumsHeader& header = target.area().header();
    for (const std::uint16_t function : functions) header.removed_at[function] = time;
    header.removals.fetch_add(1, std::memory_order_release);  // pairs with ThreadSums::prepare
  }
}

void CallSummer::read(const Visit& visit) {
  const std::scoped_lock lock(mutex_);
  for (const SummedThread& thread : ended_) visit(thread);
  for (const auto& [feed, target] : targets_) {
    if (!target.is_summing) continue;
    read_threads(*feed, target.area(), SumsReader::Detail::kSums,
                 [&](const SummedThread& thread, std::uint32_t /*slot*/) { visit(thread); });
  }
}

void CallSummer::take_ended(const Visit& visit) {
  std::unique_lock lock(mutex_);
  const std::vector<SummedThread> ended = std::exchange(ended_, {});
  lock.unlock();
  for (const SummedThread& thread : ended) visit(thread);
}

CallSums::Load CallSummer::take_load(Target& target) const {
  const agent::HandlerTimes& times = target.feed->shared().data().handler_times;
  Load load{target.feed->pid(), {}, 0};
  load.handler_time =
      agent::HandlerTimes::kPeriod * (growth(target.handler_time, times.nanoseconds) +
                                      clock_.scaled(growth(target.handler_ticks, times.ticks)));
  if (!target.is_summing) return load;
  std::unordered_map<std::uint16_t, Load::Function> sums;
  read_threads(*target.feed, target.area(), SumsReader::Detail::kCalls,
               [&](const SummedThread& thread, std::uint32_t /*slot*/) {
                 for (const SummedThread::Function& function : thread.functions) {
                   for (const SummedThread::OnCpu& cpu : function.cpus) {
                     sums[function.number].calls += cpu.calls;
                     sums[function.number].time += cpu.time;
                   }
                 }
               });
  for (const auto& [number, sum] : sums) {
    Load::Function& last = target.functions[number];
    if (const std::uint64_t calls = growth(last.calls, sum.calls))
      load.functions.push_back({number, calls, growth(last.time, sum.time)});
  }
  return load;
}

std::vector<CallSums::Load> CallSummer::take_loads() {
  const std::scoped_lock lock(mutex_);
  const bool is_in_use = is_on_ || std::ranges::any_of(targets_, [](const auto& each) {
                           return each.second.is_summing;
                         });
  if (!is_in_use) clock_ = read_clock();
  for (auto& [feed, target] : targets_) loads_.push_back(take_load(target));
  return std::exchange(loads_, {});
}

const AddressSpace* CallSummer::space_of(pid_t pid) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [feed, target] : targets_) {
    if (feed->pid() == pid) return &feed->space();
  }
  return nullptr;
}

}  // namespace utracefs::probes
