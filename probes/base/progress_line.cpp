#include "probes/base/progress_line.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "probes/base/task.h"

namespace utracefs {
namespace {

constexpr std::chrono::seconds kSecond{1};

/// Writes to it never block, so a stopped terminal cannot stall the daemon.
UniqueFd open_terminal_of(pid_t pid) {
  if (!probes::is_in_foreground(probes::read_task_file(pid, "stat"))) return {};
  const std::string link = probes::task_path(pid, "fd/2");
  std::error_code ignored;
  const std::string path = std::filesystem::read_symlink(link, ignored);
  // Opening anything else could block, or have effects.
  if (!path.starts_with("/dev/pts/") && !path.starts_with("/dev/tty")) return {};
  UniqueFd terminal(::open(link.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  return ::isatty(terminal.get()) != 0 ? std::move(terminal) : UniqueFd();
}

}  // namespace

ProgressLine::~ProgressLine() {
  if (seconds_ > 0) ::dprintf(terminal_.get(), "\r\033[K");
}

void ProgressLine::count_second() {
  ::dprintf(terminal_.get(), "\rutracefs: %s (%d s)", activity_.c_str(), ++seconds_);
}

WaiterProgress::WaiterProgress(Loop& loop, pid_t waiter, std::string activity) : timer_(loop) {
  timer_.start(kSecond, [this, waiter, activity = std::move(activity)] {
    UniqueFd terminal = open_terminal_of(waiter);
    if (!terminal) return;
    line_ = std::make_unique<ProgressLine>(std::move(terminal), activity);
    count_second();
  });
}

void WaiterProgress::count_second() {
  line_->count_second();
  timer_.start(kSecond, [this] { count_second(); });
}

}  // namespace utracefs
