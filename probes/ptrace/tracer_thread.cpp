#include "probes/ptrace/tracer_thread.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "probes/ptrace/tracee.h"

namespace utracefs::probes {
namespace {

/// Runs one task after another. Its tracees are let go when it is destroyed.
class TracerThread {
 public:
  TracerThread() = default;
  TracerThread(const TracerThread&) = delete;
  TracerThread& operator=(const TracerThread&) = delete;
  ~TracerThread() {
    give([] { return false; });
    thread_.join();
    // A join returns before the kernel has let go of the thread's tracees.
    for (Patience patience(std::chrono::seconds(1)); ::tgkill(::getpid(), tid_, 0) == 0;) {
      if (!patience.wait()) break;
    }
  }

  /// Returns when `task`, which traces `pid`, is done.
  void run(pid_t pid, const std::function<void()>& task) {
    give([&task] {
      task();
      return true;
    });
    std::unique_lock lock(mutex_);
    // An exec waits until its process's other threads are reaped, and holds a lock meanwhile that
    // PTRACE_SEIZE needs. So someone other than the tracer has to reap them.
    while (!changed_.wait_for(lock, std::chrono::milliseconds(10), [this] { return !task_; })) {
      Tracee::reap_threads_of(pid);
    }
  }

 private:
  /// It returns whether the thread is to go on.
  using Task = std::function<bool()>;

  void give(Task task) {
    std::unique_lock lock(mutex_);
    task_ = std::move(task);
    lock.unlock();
    changed_.notify_one();
  }

  void serve() {
    tid_ = ::gettid();
    ::prctl(PR_SET_TIMERSLACK, 5000);  // Nanoseconds; Patience takes many short sleeps.
    for (bool goes_on = true; goes_on; changed_.notify_one()) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return task_ != nullptr; });
      lock.unlock();
      goes_on = task_();
      lock.lock();
      task_ = nullptr;
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Task task_;  ///< Changed under `mutex_`, and not while it runs.
  pid_t tid_ = 0;
  std::thread thread_{[this] { serve(); }};
};

/// Keeps one thread for the next caller: its start and end would be a third of a short pause.
class SpareTracer {
 public:
  SpareTracer() = default;
  SpareTracer(const SpareTracer&) = delete;
  SpareTracer& operator=(const SpareTracer&) = delete;
  ~SpareTracer() { exchange(nullptr); }

  /// Returns the one that it had, or null.
  std::unique_ptr<TracerThread> exchange(std::unique_ptr<TracerThread> next) {
    const std::scoped_lock lock(mutex_);
    // A forked child has the object without its thread, and can neither use nor end it.
    const pid_t self = ::getpid();
    if (std::exchange(owner_, self) != self) forked_away_ = spare_.release();
    return std::exchange(spare_, std::move(next));
  }

 private:
  std::mutex mutex_;
  pid_t owner_ = 0;
  std::unique_ptr<TracerThread> spare_;
  TracerThread* forked_away_ = nullptr;
};

}  // namespace

Result<void> on_tracer_thread(pid_t pid, const std::function<Result<void>()>& trace) {
  static SpareTracer spare;
  std::unique_ptr<TracerThread> thread = spare.exchange(nullptr);
  if (!thread) thread = std::make_unique<TracerThread>();
  Result<void> result;
  bool has_tracees = true;
  thread->run(pid, [&] {
    result = trace();
    has_tracees = Tracee::any_is_left();
  });
  if (!has_tracees) spare.exchange(std::move(thread));
  return result;
}

}  // namespace utracefs::probes
