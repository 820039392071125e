#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <utility>

#include "fs/tree/activity.h"
#include "probes/async/job.h"
#include "probes/base/result.h"

namespace utracefs::fs {

/// One user's system call, while a job serves it. All that job's waits go through it.
///
/// Other requests run during each wait, and may remove whatever the job does not hold.
class Request {
 public:
  Request(Jobs& jobs, pid_t caller) : jobs_(jobs), caller_(caller) {}
  virtual ~Request() = default;
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  /// The thread that made the call, or 0.
  pid_t caller() const { return caller_; }
  /// Whether what its file stood for has been removed since it began.
  virtual bool is_orphaned() const { return false; }

  /// The caller has a signal of any kind, or is being stopped.
  void interrupt() { interrupted_.set(); }
  /// The caller wants to give up.
  void cancel();

  /// For something that is sure to happen. Fails with EINTR after cancel().
  Job<Result<void>> wait(Latch latch);
  /// For something that may never happen. Fails with EINTR after interrupt() too.
  Job<Result<void>> wait_for_input(Latch latch);
  /// For something that the caller can do without. Returns false after `deadline` or cancel().
  Job<bool> wait_until(Latch latch, Jobs::Clock::time_point deadline);

  /// Whether it has had the strand for long enough: `if (is_due()) co_await give_way()`.
  bool is_due() const { return slice_.is_over(); }
  /// Lets other requests in. Fails with EINTR after cancel().
  Job<Result<void>> give_way();

  /// Runs `work`, which returns a Result<T>, on one of `workers` or of the loop's. The work goes on
  /// after cancel(), so it owns all that it uses.
  template <typename T>
  Job<Result<T>> offload(std::function<Result<T>()> work, Workers* workers = nullptr) {
    const auto result = std::make_shared<Result<T>>(Error{});
    const Latch done;
    jobs_.start(run_elsewhere<T>(jobs_, std::move(work), workers, result, done));
    const Result<void> waited = co_await wait(done);
    if (!waited) co_return waited.error();
    co_return std::move(*result);
  }

  /// What to show the caller while it waits, or null.
  std::shared_ptr<Activity> activity;

 protected:
  /// It cannot be answered at once.
  virtual void on_delay() {}

 private:
  template <typename T>
  static Job<> run_elsewhere(Jobs& jobs, std::function<Result<T>()> work, Workers* workers,
                             std::shared_ptr<Result<T>> result, Latch done) {
    *result = co_await jobs.offload(std::move(work), workers);
    done.set();
  }
  Job<Result<void>> wait_unless(Latch latch, Cancellation cancellation);

  Jobs& jobs_;
  pid_t caller_;
  Cancellation interrupted_;
  Cancellation cancelled_;
  TimeSlice slice_;
};

}  // namespace utracefs::fs

/// As UTRACEFS_TRY, in a job.
#define UTRACEFS_JOB_TRY(expression)                       \
  do {                                                     \
    const auto checked_result = (expression);              \
    if (!checked_result) co_return checked_result.error(); \
  } while (false)
