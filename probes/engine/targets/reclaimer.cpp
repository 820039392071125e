#include "probes/engine/targets/reclaimer.h"

#include "probes/engine/targets/countdown.h"

namespace utracefs::probes {
namespace {

constexpr std::chrono::milliseconds kQuietSpell{100};
constexpr std::chrono::milliseconds kLongestDelay{2000};
/// A handler takes nanoseconds, so a thread that is still in one is preempted or stopped.
constexpr std::chrono::microseconds kFirstPoll{100};
constexpr std::chrono::microseconds kSlowestPoll{100'000};

}  // namespace

Reclaimer::Reclaimer(Context& context, TargetSet& targets, Drain& drain)
    : context_(context),
      targets_(targets),
      drain_(drain),
      debouncer_(context.loop, kQuietSpell, kLongestDelay, [this] { run_batch([] {}); }),
      poll_timer_(context.loop) {}

void Reclaimer::add(std::size_t count, Loop::Task reclaimed) {
  unbatched_ += count;
  if (reclaimed) callbacks_.push_back(std::move(reclaimed));
  schedule();
}

void Reclaimer::synchronize(Loop::Task done) {
  debouncer_.cancel();
  // Handlers that saw a probe enabled are waited for too, even if there is nothing to free.
  for (const auto& [pid, target] : targets_.all()) target->bindings().require_grace();
  run_batch(std::move(done));
}

std::uint64_t Reclaimer::pending() const {
  std::uint64_t in_targets = 0;
  for (const auto& [pid, target] : targets_.all()) {
    in_targets = std::max<std::uint64_t>(in_targets, target->bindings().unfreed());
  }
  return std::max(unbatched_ + in_rcu_, in_targets);
}

void Reclaimer::run_batch(Loop::Task done) {
  Countdown countdown(std::move(done));
  drain_.flush();
  bool restoring = false;
  for (const auto& target : targets_.snapshot()) {
    Bindings& bindings = target->bindings();
    bindings.forget_retired();
    restoring = restoring || target->patcher().has_lingering();
    const std::uint64_t needed = bindings.grace_periods_needed();
    if (needed > bindings.grace_periods_ended())
      waiters_.push_back({target, needed, countdown.add()});
  }
  release_cookies(countdown.add());
  poll_period_ = kFirstPoll;
  poll();

  context_.totals.optimizer_runs += restoring ? 1 : 0;
  for (const auto& target : targets_.snapshot()) {
    target->restore([finished = countdown.add()](const Result<void>&) { finished(); });
  }
  countdown.start();
}

void Reclaimer::release_cookies(Loop::Task done) {
  const std::uint64_t count = std::exchange(unbatched_, 0);
  if (count == 0 && in_rcu_ == 0 && callbacks_.empty()) {
    done();
    return;
  }
  in_rcu_ += count;
  callbacks_.push_back(std::move(done));
  // The callbacks stay on the strand, where whatever they hold belongs.
  batches_.push_back({count, std::exchange(callbacks_, {})});
  rcu::defer([&loop = context_.loop, self = std::weak_ptr(self_)] {
    loop.post([self] {
      if (const auto alive = self.lock()) (*alive)->finish_oldest_batch();
    });
  });
}

void Reclaimer::finish_oldest_batch() {
  const Batch batch = std::move(batches_.front());
  batches_.pop_front();
  in_rcu_ -= batch.probes;
  for (const Loop::Task& callback : batch.callbacks) callback();
}

void Reclaimer::start_grace_periods() {
  std::vector<Bindings*> started;
  for (const auto& [pid, target] : targets_.all()) {
    if (target->bindings().start_grace()) started.push_back(&target->bindings());
  }
  if (started.empty()) return;
  ++context_.totals.grace_periods;
  // After this, a handler either shows as running or will not find the unlinked records.
  barrier_in_targets();
  for (Bindings* bindings : started) bindings->note_readers();
}

void Reclaimer::poll() {
  start_grace_periods();
  std::vector<Bindings*> ended;
  for (const auto& [pid, target] : targets_.all()) {
    Bindings& bindings = target->bindings();
    if (bindings.in_grace() && bindings.readers_have_left()) ended.push_back(&bindings);
  }
  // The last readers' hits must be out of the rings before their binding numbers are used again.
  if (!ended.empty()) drain_.flush();
  for (Bindings* bindings : ended) bindings->finish_grace();

  std::vector<Loop::Task> finished;
  std::erase_if(waiters_, [&](Waiter& waiter) {
    const bool over = waiter.target->state() == Target::State::kGone ||
                      waiter.target->bindings().grace_periods_ended() >= waiter.grace_periods;
    if (over) finished.push_back(std::move(waiter.done));
    return over;
  });
  if (!waiters_.empty()) {
    poll_timer_.start(poll_period_, [this] { poll(); });
    poll_period_ = std::min(poll_period_ * 2, kSlowestPoll);
  }
  for (const Loop::Task& done : finished) done();
}

}  // namespace utracefs::probes
