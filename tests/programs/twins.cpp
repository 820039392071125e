// Calls two like functions with the same arguments, so that one can be counted in this process and
// the other in the daemon. Each command answers with the number of calls of `counted` that it made.
#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <random>
#include <thread>
#include <vector>

#include "tests/lib/program.h"

PROBED long counted(long a, long b, long c, const long* d) { return a ^ b ^ c ^ *d; }
PROBED long shipped(long a, long b, long c, const long* d) { return a ^ b ^ c ^ *d; }

/// Takes at least that many nanoseconds.
PROBED void linger(long nanoseconds) {
  const timespec nap{0, nanoseconds};
  if (nanoseconds != 0) CHECK(nanosleep(&nap, nullptr) == 0);
}

namespace {

std::atomic<bool> stopping;
std::atomic<long> calls_in_background;

void call(long a, long b) { CHECK(counted(a, b, 0, &a) == b); }

long repeat(long count) {
  for (long i = 0; i < count; ++i) call(i % 4, i);
  return count;
}

/// Few values, so that they repeat, and near the edges of each size of integer.
long call_both(long seed) {
  constexpr long kCalls = 400;
  std::mt19937_64 random(seed);
  const auto pick = [&random] {
    constexpr int kEdges[] = {0, 0, 0, 7, 8, 15, 16, 31, 32, 63};
    const unsigned long edge = 1UL << kEdges[random() % std::size(kEdges)];
    return static_cast<long>(edge + random() % 5 - 3);
  };
  for (long i = 0; i < kCalls; ++i) {
    const long values[] = {pick(), pick(), static_cast<long>(random() % 3), pick()};
    const auto [a, b, c, d] = values;
    CHECK(counted(a, b, c, &values[3]) == shipped(a, b, c, &values[3]));
  }
  return kCalls;
}

long in_threads(long threads, long count) {
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (long i = 0; i < threads; ++i) running.emplace_back(repeat, count);
  return threads * count;
}

long in_child(long count, bool shares_memory) {
  // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork)
  const pid_t child = shares_memory ? vfork() : fork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    repeat(count);  // NOLINT(clang-analyzer-unix.Vfork)
    _exit(0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  return count;
}

/// Until a timer's handler has made that many calls too.
long among_signals(long count) {
  calls_in_background = 0;
  CHECK(std::signal(SIGALRM, [](int) { calls_in_background += repeat(1); }) != SIG_ERR);
  const itimerval often{{0, 100}, {0, 100}};
  const itimerval never{};
  CHECK(setitimer(ITIMER_REAL, &often, nullptr) == 0);
  long calls = 0;
  while (calls_in_background < count) calls += repeat(100);
  CHECK(setitimer(ITIMER_REAL, &never, nullptr) == 0);
  return calls + calls_in_background;
}

long obey(std::string_view word, long count) {
  static std::thread flood;
  if (word == "both") return call_both(count);
  if (word == "repeat") return repeat(count);
  if (word == "threads") return in_threads(4, count);
  if (word == "thread") return in_threads(1, count);
  if (word == "fork" || word == "vfork") return in_child(count, word == "vfork");
  if (word == "signals") return among_signals(count);
  if (word == "keys") {
    for (long i = 0; i < count; ++i) call(i, 1);
    return count;
  }
  if (word == "linger") {
    for (int i = 0; i < 10; ++i) linger(count);
    return 0;
  }
  if (word == "flood") {
    calls_in_background = 0;
    stopping = false;
    flood = std::thread([] {
      while (!stopping) calls_in_background += repeat(100);
    });
    return 0;
  }
  if (word == "stop") {
    stopping = true;
    flood.join();
    return calls_in_background;
  }
  CHECK(word == "rename" && prctl(PR_SET_NAME, "renamed") == 0);
  return 0;
}

}  // namespace

int main() { program::serve(obey); }
