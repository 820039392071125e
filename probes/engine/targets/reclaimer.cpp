#include "probes/engine/targets/reclaimer.h"

#include <algorithm>
#include <unordered_set>

namespace utracefs::probes {
namespace {

constexpr std::chrono::milliseconds kQuietSpell{100};
constexpr std::chrono::milliseconds kLongestDelay{2000};
/// After this, a disabled site skips the call to the agent, until it is restored.
constexpr std::chrono::milliseconds kSwitchOffDelay{2};
constexpr std::chrono::milliseconds kUsualRestore{10};
/// A handler takes nanoseconds, so a thread that is still in one is preempted or stopped.
constexpr std::chrono::microseconds kFirstPoll{100};
constexpr std::chrono::microseconds kSlowestPoll{100'000};
/// Between two looks at the clock, each of which keeps cache misses from overlapping.
constexpr std::size_t kFreedAtOnce = 256;

}  // namespace

Reclaimer::Reclaimer(Context& context, TargetSet& targets)
    : context_(context),
      targets_(targets),
      debouncer_(context.loop, kQuietSpell, kLongestDelay,
                 [this] { start_batch(Wait::kForRecords); }),
      switch_off_(context.loop, kSwitchOffDelay, kQuietSpell, [this] {
        for (const auto& [pid, target] : targets_.all()) target->settle();
      }) {}

// Programs outlive it, and their bindings must not point to its probes.
Reclaimer::~Reclaimer() {
  for (const auto& probe : next_->probes) Bindings::retire(*probe);
}

void Reclaimer::note_change() {
  probes_changed_ = true;
  // Once for all the probes of a write, and after its answer.
  if (!std::exchange(timers_are_due_, true)) context_.jobs.start(start_timers());
}

Job<> Reclaimer::start_timers() {
  timers_are_due_ = false;
  if (!probes_changed_) co_return;  // a batch has begun meanwhile
  debouncer_.request();
  switch_off_.request();
}

void Reclaimer::add(std::vector<std::unique_ptr<Probe>> probes, Loop::Task reclaimed) {
  pending_ += probes.size();
  std::ranges::move(probes, std::back_inserter(next_->probes));
  if (reclaimed) next_->callbacks.push_back(std::move(reclaimed));
  note_change();
}

Job<> Reclaimer::synchronize() {
  start_batch(Wait::kForAll);
  co_await context_.jobs.wait_all(running_);
}

Job<> Reclaimer::await_handlers() {
  Batch batch;
  batch.wait = Wait::kForAll;
  co_await collect(batch);
}

void Reclaimer::start_batch(Wait wait) {
  context_.strand.check();
  debouncer_.cancel();
  switch_off_.cancel();
  // Their plans would get in the way of new probes, in processes that never had the old ones.
  if (std::exchange(probes_changed_, false)) context_.programs.drop_unused();
  const auto batch = std::exchange(next_, std::make_shared<Batch>());
  batch->wait = wait;
  // Most have lost their bindings by now, as each program caught up with the removal.
  for (const auto& probe : batch->probes) Bindings::retire(*probe);
  for (const auto& bindings : context_.bindings) {
    if (bindings) bindings->move_retired_to(batch->retired);
  }
  std::erase_if(running_, [](const Latch& complete) { return complete.is_set(); });
  running_.push_back(batch->complete);
  context_.jobs.start(run(batch));
}

Job<> Reclaimer::run(std::shared_ptr<Batch> batch) {
  std::vector<std::shared_ptr<const Target::Round>> rounds;
  for (const auto& [pid, target] : targets_.all()) rounds.push_back(target->restore());
  context_.jobs.start(count_restores(std::move(rounds), batch->restored));
  co_await collect(*batch);
  for (TimeSlice slice; !batch->probes.empty();) {
    const std::size_t count = std::min(batch->probes.size(), kFreedAtOnce);
    batch->probes.resize(batch->probes.size() - count);
    pending_ -= count;
    if (!slice.is_over()) continue;
    co_await context_.jobs.yield();
    slice = {};
  }
  co_await context_.jobs.wait(batch->restored);
  co_await context_.jobs.wait(batch->called_back);
  batch->complete.set();
}

Job<> Reclaimer::count_restores(std::vector<std::shared_ptr<const Target::Round>> rounds,
                                Latch restored) {
  bool counted = false;
  for (const auto& round : rounds) {
    co_await context_.jobs.wait(round->done);
    if (round->had_lingering && !std::exchange(counted, true)) ++context_.totals.optimizer_runs;
  }
  restored.set();
}

Job<> Reclaimer::collect(Batch& batch) {
  std::vector<Laggard> laggards = co_await start_grace_period(batch);
  co_await release_cookies(batch);
  for (auto period = kFirstPoll;; period = std::min(period * 2, kSlowestPoll)) {
    const auto left = std::ranges::partition(
        laggards, [](const Laggard& laggard) { return !laggard.holder.readers->have_left(); });
    if (!left.empty()) {
      // Their last hits must be out of the rings before the bindings' numbers are used again.
      const Latch delivered = context_.after_hits(Drain::Haste::kAtOnce);
      co_await context_.jobs.wait(delivered);
    }
    for (const Laggard& laggard : left) {
      const auto target = laggard.target.lock();
      if (!target) continue;
      for (const ControlTables::Pool pool : laggard.pools) {
        target->patcher().tables().retire_pool(pool);
      }
    }
    const bool has_news = !left.empty() || period == kFirstPoll;
    laggards.erase(left.begin(), left.end());
    if (has_news) free_records(batch, laggards);
    const bool has_pools = std::ranges::any_of(
        laggards, [](const Laggard& laggard) { return !laggard.pools.empty(); });
    if (laggards.empty() ||
        (batch.wait == Wait::kForRecords && batch.retired.is_empty() && !has_pools)) {
      co_return;
    }
    co_await context_.jobs.sleep(period);
  }
}

Job<std::vector<Reclaimer::Laggard>> Reclaimer::start_grace_period(const Batch& batch) {
  std::vector<Laggard> laggards;
  if (batch.retired.is_empty() && batch.wait == Wait::kForRecords) co_return laggards;
  // A target that joins from now on never hears of these bindings.
  std::vector<Laggard> candidates;
  TimeSlice slice;
  for (const std::weak_ptr<Target>& weak : targets_.snapshot()) {
    if (slice.is_over()) {
      co_await context_.jobs.yield();
      slice = {};
    }
    const auto target = weak.lock();
    if (!target) continue;
    Laggard& candidate = candidates.emplace_back(Laggard{{}, weak, {}});
    for (const Bindings::Pointer& binding : batch.retired.bindings) {
      if (binding->owner != target->patcher().bindings().get()) continue;
      if (const auto pool = target->patcher().drop(*binding)) candidate.pools.push_back(*pool);
    }
  }
  if (!candidates.empty()) ++context_.totals.grace_periods;
  // After this, a handler either shows as running or will not find the unlinked records.
  barrier_in_targets();
  for (Laggard& candidate : candidates) {
    const auto target = candidate.target.lock();
    if (!target) continue;
    candidate.holder.readers = std::make_shared<Readers>(target->readers());
    if (candidate.holder.readers->is_empty() && candidate.pools.empty()) continue;
    candidate.holder.files = target->patcher().code().every_file();
    laggards.push_back(std::move(candidate));
  }
  for (const TargetSet::Holder& straggler : targets_.stragglers()) {
    if (!batch.retired.is_empty()) laggards.push_back({straggler, {}, {}});
  }
  co_return laggards;
}

Job<> Reclaimer::release_cookies(Batch& batch) {
  const Latch delivered = context_.after_hits(Drain::Haste::kAtOnce);
  co_await context_.jobs.wait(delivered);
  if (batch.retired.is_empty() && batch.probes.empty() && batch.callbacks.empty()) {
    batch.called_back.set();
    co_return;
  }
  Bindings::forget_hits(batch.retired.bindings);
  // call_rcu would first sleep for 10 ms.
  const auto wait_for_readers = [] {
    rcu::synchronize();
    return true;
  };
  co_await context_.jobs.offload(wait_for_readers, context_.workers.get());
  context_.jobs.start(call_back(std::move(batch.callbacks), batch.restored, batch.called_back));
}

// A caller may go on to wait for a target that is its child, and would see the stop of a pause that
// is still under way. A target that is slow to restore does not hold the callbacks up, though.
Job<> Reclaimer::call_back(std::vector<Loop::Task> callbacks, Latch restored, Latch done) {
  const Jobs::Clock::time_point deadline = Jobs::Clock::now() + kUsualRestore;
  co_await context_.jobs.wait(restored, std::nullopt, deadline);
  for (const Loop::Task& callback : callbacks) callback();
  done.set();
}

void Reclaimer::free_records(Batch& batch, std::span<const Laggard> laggards) {
  std::unordered_set<const FileBindings*> held;
  for (const Laggard& laggard : laggards) {
    for (const auto& file : laggard.holder.files) held.insert(file.get());
  }
  const auto free_unless_held = [&](const auto& retired) {
    if (held.contains(retired->file.get())) return false;
    Bindings::free(*retired);
    return true;
  };
  std::erase_if(batch.retired.sieves, free_unless_held);
  std::erase_if(batch.retired.bindings, free_unless_held);
}

}  // namespace utracefs::probes
