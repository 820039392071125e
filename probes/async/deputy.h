#pragma once

// Asio 1.74 uses std::exchange without including this.
#include <utility>

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <chrono>
#include <functional>
#include <mutex>
#include <thread>

#include "probes/base/unique_fd.h"

namespace utracefs {

/// Lets the thread that runs a loop leave it for work that may block. If that thread is not back
/// within a millisecond, another runs the loop until it is.
///
/// Most such work is short, and takes less time than waking a worker and being woken by it.
class Deputy {
 public:
  /// The calling thread is the loop's, and is the only one to use this. `timer` is a timerfd.
  Deputy(boost::asio::io_context& context, UniqueFd timer);
  ~Deputy();
  Deputy(const Deputy&) = delete;
  Deputy& operator=(const Deputy&) = delete;

  /// Runs `work` on this thread. Not for use inside a task. A stop of the loop meanwhile takes
  /// effect afterwards, since `work` may be waiting for something that the loop serves.
  void leave_for(const std::function<void()>& work);

 private:
  void set_timer(std::chrono::nanoseconds delay) const;
  void stand_by(std::thread::id principal);
  void stand_in();

  boost::asio::io_context& context_;
  UniqueFd timer_;
  std::mutex running_;  ///< Held by the thread that may run tasks.
  std::atomic<bool> is_away_ = false;
  std::atomic<bool> is_ending_ = false;
  std::thread thread_;
};

}  // namespace utracefs
