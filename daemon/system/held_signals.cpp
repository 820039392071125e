#include "daemon/system/held_signals.h"

#include <sys/signalfd.h>

#include <algorithm>

#include "daemon/progress.h"

namespace utracefs::cli {

HeldSignals::HeldSignals() {
  ::sigemptyset(&held_);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM}) ::sigaddset(&held_, signal);
  ::pthread_sigmask(SIG_BLOCK, &held_, &before_);
}

void HeldSignals::release() const { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

int HeldSignals::next(std::chrono::milliseconds limit) const {
  const timespec time{limit.count() / 1000, limit.count() % 1000 * 1'000'000};
  return std::max(0, ::sigtimedwait(&held_, nullptr, &time));
}

int HeldSignals::next_from_process() const {
  siginfo_t info{};
  const int signal = ::sigwaitinfo(&held_, &info);
  const bool key_press = info.si_code == SI_KERNEL && signal != SIGHUP;
  return signal < 0 || signal == SIGCHLD || key_press ? 0 : signal;
}

UniqueFd HeldSignals::queue() const {
  return UniqueFd(::signalfd(-1, &held_, SFD_NONBLOCK | SFD_CLOEXEC));
}

bool HeldSignals::await_end(const Child& child) const {
  using namespace std::chrono_literals;
  const Progress progress("waiting for the program to end");
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  while (!child.has_ended() && std::chrono::steady_clock::now() < deadline) {
    if (const int signal = next(100ms); signal != 0 && signal != SIGCHLD) break;
  }
  return child.has_ended();
}

}  // namespace utracefs::cli
