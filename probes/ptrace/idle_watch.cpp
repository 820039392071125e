#include "probes/ptrace/idle_watch.h"

#include <algorithm>
#include <ctime>
#include <thread>

#include "probes/base/task.h"
#include "probes/ptrace/interruption.h"

namespace utracefs::probes {
namespace {

bool may_be_running(pid_t tid) {
  const char state = state_letter(read_task_file(tid, "stat"));
  if (state != 'D') return state == 'R';
  // A vfork child runs in its parent's memory.
  const std::optional<Sleep> sleep = sleep_of(tid);
  return !sleep || creates_a_process(sleep->call);
}

}  // namespace

IdleWatch::IdleWatch(pid_t pid) : pid_(pid), used_(time_used()) {
  if (used_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

bool IdleWatch::is_still_idle() const { return used_ && used_ == time_used(); }

std::optional<std::chrono::nanoseconds> IdleWatch::time_used() const {
  clockid_t clock{};
  timespec used{};
  if (::clock_getcpuclockid(pid_, &clock) != 0 ||
      std::ranges::any_of(list_threads(pid_), may_be_running) ||
      ::clock_gettime(clock, &used) != 0) {
    return std::nullopt;
  }
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

}  // namespace utracefs::probes
