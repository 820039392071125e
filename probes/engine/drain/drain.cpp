#include "probes/engine/drain/drain.h"

#include <pthread.h>

#include <csignal>

namespace utracefs::probes {
namespace {

using namespace std::chrono_literals;

constexpr auto kBusyPeriod = 1ms;
constexpr auto kIdlePeriod = 5ms;
/// A loader that has waited for us once is likely to again, so it gets quicker answers for a while.
constexpr auto kLoaderPeriod = 100us;
constexpr auto kLoaderSpell = 10ms;
constexpr auto kTidyPeriod = 100ms;
/// Changes come in bursts, and to wake the thread for each would slow their writers. So it polls
/// on for this long after the last.
constexpr auto kLinger = 50ms;
/// The thread holds the lock for no longer than these take.
constexpr std::size_t kHitsPerPass = 16384;

}  // namespace

Result<SharedRegion> Drain::create_liveness() {
  auto region = SharedRegion::create("utracefs-liveness", 4096, SharedRegion::Access::kOthersRead);
  if (!region) return region;
  static_assert(sizeof(pthread_mutex_t) <= offsetof(agent::Liveness, last_look));
  // The kernel clears the owner of a robust mutex when that thread dies, even by SIGKILL.
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  const int error =
      pthread_mutex_init(reinterpret_cast<pthread_mutex_t*>(region->bytes()), &attributes);
  if (error != 0) return os_error("robust mutex", error);
  return region;
}

Drain::Drain(HitConsumer& consumer, SharedRegion liveness, Attention attention)
    : consumer_(consumer),
      liveness_(std::move(liveness)),
      attention_(std::move(attention)),
      merger_(consumer, reinterpret_cast<agent::Liveness*>(liveness_.bytes())->last_look),
      thread_([this] { run(); }) {
  std::unique_lock lock(state_mutex_);
  state_changed_.wait(lock, [this] { return alive_; });
}

Drain::~Drain() {
  {
    const std::scoped_lock lock(state_mutex_);
    stopping_ = true;
  }
  state_changed_.notify_all();
  thread_.join();
  if (merger_.has_marks()) pass();
}

void Drain::add(std::shared_ptr<Feed> feed) {
  summer_.add(feed);
  merger_.add(std::move(feed));
}

void Drain::remove(std::shared_ptr<Feed> feed, Rings rings) {
  summer_.let_go(*feed);
  mark(
      [this, feed = std::move(feed), rings] {
        merger_.remove(*feed);
        if (rings == Rings::kDiscard) to_discard_.push_back(feed);
      },
      Haste::kAtLeisure);
}

void Drain::set_active(bool active) {
  const std::scoped_lock lock(state_mutex_);
  active_ = active;
  if (active && std::exchange(asleep_, false)) state_changed_.notify_all();
}

void Drain::mark(std::function<void()> action, Haste haste, Then then) {
  if (then == Then::kTidy) {
    action = [this, later = std::move(action)] { after_tidy_.push_back(later); };
  }
  merger_.mark(std::move(action));
  std::unique_lock lock(state_mutex_);
  hurried_ = hurried_ || haste == Haste::kAtOnce;
  if (!std::exchange(asleep_, false) && haste == Haste::kAtLeisure) return;
  lock.unlock();
  state_changed_.notify_all();
}

void Drain::flush() {
  ++callers_waiting_;
  const std::scoped_lock lock(pass_mutex_);
  --callers_waiting_;
  pass();
}

void Drain::tidy_feeds() {
  const rcu::ReadSection section;
  for (const auto& feed : merger_.feeds()) feed->tidy(consumer_);
}

Drain::Outcome Drain::pass(std::size_t most_hits) {
  const rcu::ReadSection section;
  Outcome outcome;
  // Before the actions, so that whoever waits for one has heard of these by then.
  const auto attend = [&] {
    for (const auto& feed : merger_.feeds()) {
      if (!feed->needs_attention()) continue;
      outcome.loader_moved = true;
      attention_(feed->pid());
    }
  };
  outcome.hits = merger_.run(most_hits, attend);
  for (const auto& feed : std::exchange(to_discard_, {})) feed->shared().discard_rings();
  if (!after_tidy_.empty()) tidy_feeds();
  for (const auto& action : std::exchange(after_tidy_, {})) action();
  return outcome;
}

void Drain::run() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  pthread_setname_np(pthread_self(), "utracefs-drain");
  auto* const liveness = reinterpret_cast<pthread_mutex_t*>(liveness_.bytes());
  pthread_mutex_lock(liveness);

  std::unique_lock state(state_mutex_);
  alive_ = true;
  state_changed_.notify_all();
  std::chrono::steady_clock::time_point next_tidy;
  std::chrono::steady_clock::time_point hurry_until;
  std::chrono::steady_clock::time_point poll_until;
  for (;;) {
    const bool has_work = active_ || merger_.has_marks();
    asleep_ = !has_work && std::chrono::steady_clock::now() >= poll_until;
    const bool is_wanted = has_work || asleep_;
    state_changed_.wait(state, [this] { return !asleep_ || stopping_; });
    if (stopping_) break;
    hurried_ = false;
    state.unlock();
    const auto now = std::chrono::steady_clock::now();
    if (is_wanted) poll_until = now + kLinger;
    const bool tidy = now >= next_tidy;
    if (tidy) next_tidy = now + kTidyPeriod;
    const Outcome outcome = [&] {
      const std::scoped_lock lock(pass_mutex_);
      const Outcome result = pass(kHitsPerPass);
      if (tidy) tidy_feeds();
      return result;
    }();
    if (outcome.loader_moved) hurry_until = now + kLoaderSpell;
    if (outcome.hits == kHitsPerPass && callers_waiting_ == 0) {
      state.lock();
      continue;
    }
    const auto soonest = std::chrono::steady_clock::now() + kLoaderPeriod;
    const auto due = now < hurry_until ? now : now + (outcome.hits > 0 ? kBusyPeriod : kIdlePeriod);
    state.lock();
    state_changed_.wait_until(state, std::max(soonest, due),
                              [this] { return stopping_ || (hurried_ && callers_waiting_ == 0); });
  }
  state.unlock();
  pthread_mutex_unlock(liveness);
}

}  // namespace utracefs::probes
