#pragma once

// Asio 1.74 uses std::exchange without including this.
#include <utility>

#include <boost/asio/awaitable.hpp>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>

#include "probes/async/latch.h"
#include "probes/base/loop.h"

namespace utracefs {

/// Work of several steps: a coroutine that runs on the strand, and lets others run while it waits.
///
/// Its parameters are values, unless they outlive it. GCC 12 destroys some temporaries of a
/// `co_await` expression twice, so give a name to each lambda and aggregate that one needs.
template <typename T = void>
using Job = boost::asio::awaitable<T>;

/// Threads for work that blocks. The destructor waits for what has begun, and drops the rest.
class Workers {
 public:
  /// A short one may be done by the loop's own thread, if it is the only one; see Deputy.
  enum class Errands : std::uint8_t { kLong, kMostlyShort };

  explicit Workers(int threads, Errands errands = Errands::kLong);
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

 private:
  friend class Jobs;
  struct State;
  std::shared_ptr<State> state_;
};

/// Runs the jobs of one owner, and provides all their waits.
///
/// Once this is destroyed, none of them goes on, so a job may use its owner after any wait. Their
/// frames are freed later, so no local's destructor may use the owner. A job must not destroy the
/// Jobs that it runs on.
class Jobs {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Jobs(Loop& loop);
  ~Jobs();
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;

  /// The job begins after the present task.
  void start(Job<> job);
  /// The same, but it mostly begins before this returns, which is quicker. Not for use in a job.
  void start_soon(Job<> job);

  /// Returns whether `latch` is set; if not, it was cancelled or the deadline has passed.
  Job<bool> wait(Latch latch, std::optional<Cancellation> cancellation = std::nullopt,
                 std::optional<Clock::time_point> deadline = std::nullopt);
  Job<> wait_all(std::vector<Latch> latches);
  /// Returns false if it was cancelled.
  Job<bool> sleep(Clock::duration duration,
                  std::optional<Cancellation> cancellation = std::nullopt);
  /// Lets requests in. However many jobs yield, a request waits for only one of them.
  Job<> yield();

  /// Calls `begin` with a callback, and returns the value that this gets on the strand, or nothing
  /// if it is cancelled first. For a callback without a value, wait() for a Latch::setter().
  template <typename T, typename Begin>
  Job<std::optional<T>> result_of(Begin begin,
                                  std::optional<Cancellation> cancellation = std::nullopt) {
    const auto result = std::make_shared<std::optional<T>>();
    const Latch done;
    begin([result, done](T value) {
      *result = std::move(value);
      done.set();
    });
    co_await wait(done, cancellation);
    co_return std::move(*result);
  }

  /// Runs `work` on one of `workers`, or of the loop's, and returns its result. It may outlive the
  /// job, so it owns all that it uses.
  template <typename Work, typename T = std::invoke_result_t<Work>>
  Job<T> offload(Work work, Workers* workers = nullptr) {
    const auto result = std::make_shared<std::optional<T>>();
    const Latch done = begin_work(
        [result, work = std::move(work)]() mutable { result->emplace(work()); }, workers);
    co_await wait(done);
    co_return std::move(**result);
  }

 private:
  struct State;

  Latch begin_work(Loop::Task work, Workers* workers);

  Loop& loop_;
  std::shared_ptr<State> state_;
};

/// Tells a long loop when to yield: `if (slice.is_over()) { co_await jobs.yield(); slice = {}; }`.
class TimeSlice {
 public:
  bool is_over() const { return Jobs::Clock::now() > end_; }

 private:
  Jobs::Clock::time_point end_ = Jobs::Clock::now() + std::chrono::microseconds(500);
};

}  // namespace utracefs
