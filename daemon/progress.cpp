#include "daemon/progress.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>

namespace utracefs::cli {
namespace {

void show_seconds(const std::stop_token& stop, const std::string& activity) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  int seconds = 0;
  while (!stopped.wait_for(lock, stop, std::chrono::seconds(1),
                           [&] { return stop.stop_requested(); })) {
    ::dprintf(STDERR_FILENO, "\rutracefs: %s (%d s)", activity.c_str(), ++seconds);
  }
  if (seconds > 0) ::dprintf(STDERR_FILENO, "\r\033[K");
}

}  // namespace

Progress::Progress(std::string activity) {
  if (::isatty(STDERR_FILENO) != 0) display_ = std::jthread(show_seconds, std::move(activity));
}

}  // namespace utracefs::cli
