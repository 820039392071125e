// bench_reader FILE: prints its process id, and opens and reads FILE every 2 ms until SIGTERM.
// Then it prints the 99th percentile and the maximum of the reads' times, in nanoseconds.
#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <vector>

#include "tests/lib/program.h"

namespace {

using std::chrono::nanoseconds;

constexpr nanoseconds kPeriod = std::chrono::milliseconds(2);

nanoseconds time_read(const char* path) {
  const auto start = std::chrono::steady_clock::now();
  const int file = open(path, O_RDONLY);
  char text[16];
  CHECK(file >= 0 && read(file, text, sizeof text) > 0 && close(file) == 0);
  return std::chrono::steady_clock::now() - start;
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  sigset_t end;
  sigemptyset(&end);
  sigaddset(&end, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &end, nullptr);
  dprintf(STDOUT_FILENO, "%d\n", getpid());

  std::vector<long> times;
  const timespec rest{0, kPeriod.count()};
  do {
    // A stall also counts for each read that was due during it. Else it would be one sample among
    // thousands, and no percentile would show it.
    for (nanoseconds time = time_read(argv[1]); time.count() > 0; time -= kPeriod) {
      times.push_back(time.count());
    }
  } while (sigtimedwait(&end, nullptr, &rest) < 0);
  std::ranges::sort(times);
  std::printf("%ld %ld\n", times[times.size() * 99 / 100], times.back());
}
