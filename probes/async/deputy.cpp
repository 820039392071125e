#include "probes/async/deputy.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <boost/asio/post.hpp>

#include "probes/async/thread_checker.h"

namespace utracefs {

Deputy::Deputy(boost::asio::io_context& context, UniqueFd timer)
    : context_(context), timer_(std::move(timer)) {
  running_.lock();
  thread_ = std::thread(&Deputy::stand_by, this, std::this_thread::get_id());
}

Deputy::~Deputy() {
  is_ending_ = true;
  set_timer(std::chrono::nanoseconds(1));
  thread_.join();
  running_.unlock();
}

void Deputy::set_timer(std::chrono::nanoseconds delay) const {
  const itimerspec setting{{}, {0, delay.count()}};
  ::timerfd_settime(timer_.get(), 0, &setting, nullptr);
}

void Deputy::leave_for(const std::function<void()>& work) {
  is_away_ = true;
  running_.unlock();
  set_timer(std::chrono::milliseconds(1));
  {
    const ThreadChecker::ActingAs worker(thread_.get_id());
    work();
  }
  set_timer({});
  is_away_ = false;
  if (running_.try_lock()) return;
  boost::asio::post(context_, [] {});  // ends the deputy's wait for a task
  running_.lock();
}

void Deputy::stand_by(std::thread::id principal) {
  const ThreadChecker::ActingAs acting(principal);
  while (!is_ending_) {
    std::uint64_t expiries = 0;
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): a failed try_lock holds nothing
    if (::read(timer_.get(), &expiries, sizeof expiries) < 0) continue;
    if (!running_.try_lock()) continue;
    stand_in();
    running_.unlock();
  }
}

void Deputy::stand_in() {
  bool was_stopped = false;
  while (is_away_) {
    if (context_.run_one() != 0) continue;
    was_stopped = true;
    context_.restart();
  }
  if (was_stopped) context_.stop();
}

}  // namespace utracefs
