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

void ProgressLine::set_activity(std::string activity) {
  if (activity.size() < activity_.size()) ::dprintf(terminal_.get(), "\r\033[K");
  activity_ = std::move(activity);
}

WaiterProgress::WaiterProgress(Loop& loop, pid_t waiter, std::string activity,
                               std::function<std::string()> latest)
    : activity_(std::move(activity)), latest_(std::move(latest)), timer_(loop) {
  timer_.start(kSecond, [this, waiter] {
    UniqueFd terminal = open_terminal_of(waiter);
    if (!terminal) return;
    line_ = std::make_unique<ProgressLine>(std::move(terminal), activity_);
    count_second();
  });
}

void WaiterProgress::count_second() {
  const std::string closer = latest_ ? latest_() : "";
  line_->set_activity(closer.empty() ? activity_ : closer);
  line_->count_second();
  timer_.start(kSecond, [this] { count_second(); });
}

}  // namespace utracefs
