#include "daemon/system/held_signals.h"

#include <algorithm>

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

}  // namespace utracefs::cli
