#include "daemon/progress.h"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "probes/base/progress_line.h"

namespace utracefs::cli {
namespace {

void show_seconds(const std::stop_token& stop, const std::string& activity) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  ProgressLine line(UniqueFd(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)), activity);
  while (!stopped.wait_for(lock, stop, std::chrono::seconds(1),
                           [&] { return stop.stop_requested(); })) {
    line.count_second();
  }
}

}  // namespace

Progress::Progress(std::string activity) {
  if (::isatty(STDERR_FILENO) != 0) display_ = std::jthread(show_seconds, std::move(activity));
}

}  // namespace utracefs::cli
