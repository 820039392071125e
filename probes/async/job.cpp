#include "probes/async/job.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <list>

#include "probes/async/loop_state.h"

namespace utracefs {
namespace {

Job<> unless_gone(std::weak_ptr<void> owner, Job<> job) {
  if (!owner.expired()) co_await std::move(job);
}

}  // namespace

struct Workers::State {
  State(int count, Errands kind) : threads(count), errands(kind) {}

  int threads;
  Errands errands;
  int under_way = 0;                             ///< On the strand.
  std::optional<boost::asio::thread_pool> pool;  ///< Started on first use.
};

Workers::Workers(int threads, Errands errands)
    : state_(std::make_shared<State>(threads, errands)) {}
Workers::~Workers() = default;

/// The jobs that wait. Each belongs to its `resume`, and is dropped with it.
struct Jobs::State {
  struct Waiter {
    Loop::Task resume;
    std::shared_ptr<Loop::Task> wake;
    std::optional<Timer> timer;
  };
  using Entry = std::list<Waiter>::iterator;

  /// Suspends the calling job until `resume(entry)`.
  Job<> suspend(Entry entry) {
    return boost::asio::async_initiate<const boost::asio::use_awaitable_t<>, void()>(
        [](auto handler, Entry waiter) {
          waiter->resume = [shared = std::make_shared<decltype(handler)>(std::move(handler))] {
            std::move (*shared)();
          };
        },
        boost::asio::use_awaitable, entry);
  }

  static Loop::Task resumer(std::weak_ptr<State> state, Entry entry) {
    return [weak = std::move(state), entry] {
      const auto alive = weak.lock();
      if (!alive) return;
      const Loop::Task resume = std::move(entry->resume);
      alive->waiters.erase(entry);
      resume();
    };
  }

  /// Runs `first`, and then stays for the jobs that are handed to it, unless another runner has.
  static Job<> run_and_stay(std::weak_ptr<State> weak, Job<> first) {
    co_await std::move(first);
    // No share is held across a wait, since the state owns this frame.
    for (State* state = nullptr; (state = weak.lock().get()) != nullptr && !state->idle_runner;) {
      const auto entry = state->waiters.emplace(state->waiters.end());
      state->idle_runner = resumer(weak, entry);
      co_await state->suspend(entry);
      Job<> next = std::move(*state->handed);
      co_await std::move(next);
    }
  }

  std::list<Waiter> waiters;
  Loop::Task idle_runner;  ///< Resumes it, to run `handed`.
  std::optional<Job<>> handed;
};

Jobs::Jobs(Loop& loop) : loop_(loop), state_(std::make_shared<State>()) {}
Jobs::~Jobs() = default;

void Jobs::start(Job<> job) {
  boost::asio::co_spawn(boost::asio::any_io_executor(loop_.state_->context.get_executor()),
                        unless_gone(state_, std::move(job)), [](const std::exception_ptr& error) {
                          if (error) std::rethrow_exception(error);
                        });
}

// co_spawn always goes through the loop, which first makes a system call to look for input.
void Jobs::start_soon(Job<> job) {
  if (!state_->idle_runner) return start(State::run_and_stay(state_, std::move(job)));
  state_->handed.emplace(std::move(job));
  std::exchange(state_->idle_runner, nullptr)();
}

Job<bool> Jobs::wait(Latch latch, std::optional<Cancellation> cancellation,
                     std::optional<Clock::time_point> deadline) {
  if (latch.is_set() || (cancellation && cancellation->is_set())) co_return latch.is_set();
  const auto entry = state_->waiters.emplace(state_->waiters.end());
  entry->wake = std::make_shared<Loop::Task>(
      [&loop = loop_, resume = State::resumer(state_, entry)]() mutable {
        if (resume) loop.post(std::exchange(resume, nullptr));
      });
  latch.add_waiter(entry->wake);
  if (cancellation) cancellation->add_waiter(entry->wake);
  if (deadline) {
    entry->timer.emplace(loop_).start(*deadline - Clock::now(), [entry] { (*entry->wake)(); });
  }
  co_await state_->suspend(entry);
  co_return latch.is_set();
}

Job<> Jobs::wait_all(std::vector<Latch> latches) {
  for (const Latch& latch : latches) co_await wait(latch);
}

Job<bool> Jobs::sleep(Clock::duration duration, std::optional<Cancellation> cancellation) {
  const Latch end = cancellation.value_or(Latch());
  const bool cancelled = co_await wait(end, std::nullopt, Clock::now() + duration);
  co_return !cancelled;
}

Job<> Jobs::yield() {
  const auto entry = state_->waiters.emplace(state_->waiters.end());
  loop_.state_->take_turn(State::resumer(state_, entry));
  co_await state_->suspend(entry);
}

Latch Jobs::begin_work(Loop::Task work, Workers* workers) {
  Latch done;
  if (workers == nullptr) {
    loop_.offload(std::move(work), done.setter());
    return done;
  }
  Workers::State& state = *workers->state_;
  Loop::Task then = [weak = std::weak_ptr(workers->state_), done] {
    if (const auto alive = weak.lock()) --alive->under_way;
    done.set();
  };
  Loop::Task errand = [&loop = loop_, work = std::move(work), then = std::move(then)]() mutable {
    std::exchange(work, nullptr)();
    loop.post(std::move(then));
  };
  if (state.under_way++ == 0 && state.errands == Workers::Errands::kMostlyShort &&
      loop_.state_->takes_errand()) {
    loop_.state_->errand = std::move(errand);
    return done;
  }
  if (!state.pool) state.pool.emplace(state.threads);
  boost::asio::post(*state.pool, std::move(errand));
  return done;
}

}  // namespace utracefs
