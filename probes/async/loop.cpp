#include "probes/base/loop.h"

#include <sys/timerfd.h>

// Asio 1.74 uses std::exchange without including this.
#include <utility>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "probes/async/deputy.h"
#include "probes/async/loop_state.h"

namespace utracefs {

namespace asio = boost::asio;
using boost::system::error_code;

void Loop::State::take_turn(Task task) {
  turns.push_back(std::move(task));
  if (turns.size() == 1) asio::post(context, [this] { next_turn(); });
}

void Loop::State::next_turn() {
  turns.front()();
  turns.pop_front();
  if (!turns.empty()) asio::post(context, [this] { next_turn(); });
}

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() = default;

void Loop::run() {
  state_->context.run();
  state_->context.restart();
}

Result<void> Loop::run_with_deputy(const Task& on_ready) {
  UniqueFd timer(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!timer) return os_error("timerfd_create");
  Deputy deputy(state_->context, std::move(timer));
  if (on_ready) on_ready();
  state_->is_at_hand = true;
  while (state_->context.run_one() != 0) {
    if (!state_->errand) continue;
    state_->is_at_hand = false;
    deputy.leave_for(std::exchange(state_->errand, nullptr));
    state_->is_at_hand = true;
  }
  state_->is_at_hand = false;
  state_->context.restart();
  return {};
}

void Loop::run_until(const std::function<bool()>& done) {
  while (!done()) {
    if (state_->context.run_one() == 0) state_->context.restart();
  }
}

void Loop::stop() { state_->context.stop(); }

void Loop::post(Task task) { asio::post(state_->strand, std::move(task)); }

void Loop::offload(Task work, Task then) {
  if (!state_->workers) state_->workers = std::make_unique<asio::thread_pool>(State::kWorkers);
  asio::post(*state_->workers,
             [&strand = state_->strand, work = std::move(work), then = std::move(then)]() mutable {
               std::exchange(work, nullptr)();
               asio::post(strand, std::move(then));
             });
}

struct Timer::State {
  explicit State(Loop::State& loop) : strand(loop.strand), timer(loop.context) {}

  asio::io_context::strand& strand;
  asio::steady_timer timer;
  Loop::Task task;
  unsigned serial = 0;  // tells a completion that was already queued from the current one
};

Timer::Timer(Loop& loop) : state_(std::make_shared<State>(*loop.state_)) {}
Timer::~Timer() = default;

void Timer::start(std::chrono::nanoseconds delay, Loop::Task task) {
  state_->task = std::move(task);
  state_->timer.expires_after(delay);
  state_->timer.async_wait(asio::bind_executor(
      state_->strand, [weak = std::weak_ptr(state_), serial = ++state_->serial](error_code) {
        const auto state = weak.lock();
        if (state && state->serial == serial) std::exchange(state->task, nullptr)();
      }));
}

void Timer::cancel() {
  ++state_->serial;
  state_->task = nullptr;
  state_->timer.cancel();
}

bool Timer::pending() const { return state_->task != nullptr; }

// Asio recycles its record of a descriptor, and an event that was queued for the last one then
// completes a wait on the next. So a callback must not take readiness for granted.
struct ReadWatch::State : std::enable_shared_from_this<State> {
  State(Loop::State& loop, int fd, Loop::Task on_readable)
      : strand(loop.strand), descriptor(loop.context, fd), on_readable(std::move(on_readable)) {}

  // Each wait re-registers the descriptor with epoll, so input left unread is reported again.
  void wait() {
    descriptor.async_wait(asio::posix::descriptor_base::wait_read,
                          asio::bind_executor(strand, [weak = weak_from_this()](error_code) {
                            const auto state = weak.lock();
                            if (!state) return;
                            state->on_readable();
                            if (state->descriptor.is_open()) state->wait();
                          }));
  }

  asio::io_context::strand& strand;
  asio::posix::stream_descriptor descriptor;
  Loop::Task on_readable;
};

ReadWatch::ReadWatch(Loop& loop, int fd, Loop::Task on_readable)
    : state_(std::make_shared<State>(*loop.state_, fd, std::move(on_readable))) {
  state_->wait();
}

ReadWatch::~ReadWatch() { state_->descriptor.release(); }

struct SignalWatch::State : std::enable_shared_from_this<State> {
  State(Loop::State& loop, std::function<void(int)> on_signal)
      : strand(loop.strand), signals(loop.context), on_signal(std::move(on_signal)) {}

  void wait() {
    signals.async_wait(
        asio::bind_executor(strand, [weak = weak_from_this()](error_code error, int signal) {
          const auto state = weak.lock();
          if (!state || error) return;
          state->wait();
          state->on_signal(signal);
        }));
  }

  asio::io_context::strand& strand;
  asio::signal_set signals;
  std::function<void(int)> on_signal;
};

SignalWatch::SignalWatch(Loop& loop, std::initializer_list<int> signals,
                         std::function<void(int)> on_signal)
    : state_(std::make_shared<State>(*loop.state_, std::move(on_signal))) {
  for (const int signal : signals) state_->signals.add(signal);
  state_->wait();
}

SignalWatch::~SignalWatch() = default;

}  // namespace utracefs
