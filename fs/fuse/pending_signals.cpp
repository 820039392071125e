#include "fs/fuse/pending_signals.h"

#include <csignal>
#include <cstdint>
#include <initializer_list>

#include "probes/base/task.h"

namespace utracefs::fs {
namespace {

constexpr std::uint64_t signal_set(std::initializer_list<int> signals) {
  std::uint64_t set = 0;
  for (const int signal : signals) set |= std::uint64_t{1} << (signal - 1);
  return set;
}

constexpr std::uint64_t kAskForTheEnd = signal_set({SIGHUP, SIGINT, SIGQUIT, SIGTERM});
constexpr std::uint64_t kHarmlessByDefault =
    signal_set({SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU});

}  // namespace

bool wants_to_give_up(std::string_view status) {
  // A thread that cannot be seen is no target either.
  if (status.empty()) return true;
  const auto set = [status](std::string_view name) {
    return probes::numeric_field(status, name, 16);
  };
  const std::uint64_t pending = (set("SigPnd") | set("ShdPnd")) & ~set("SigBlk") & ~set("SigIgn");
  return (pending & (kAskForTheEnd | ~(set("SigCgt") | kHarmlessByDefault))) != 0;
}

}  // namespace utracefs::fs
