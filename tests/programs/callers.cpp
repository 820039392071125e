// Threads that call functions with arguments that vouch for each other: the second is the first
// plus 1000.
//
//   burst N  four threads call pair_0 with 0 to N - 1 and their own number
//   storm N  threads call every pair until "calm", under signals that do too, and nap for N ms
//   intact   says whether the functions' code is as it was
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <ctime>

#include "tests/lib/program.h"

volatile long bonuses[] = {0, 1, 2, 3};

PROBED long pair_0(long first, long second) { return first + second + bonuses[0]; }
PROBED long pair_1(long first, long second) { return first + second + bonuses[1]; }
PROBED long pair_2(long first, long second) { return first + second + bonuses[2]; }
PROBED long pair_3(long first, long second) { return first + second + bonuses[3]; }

namespace {

using Pair = long (*)(long, long);
constexpr int kThreads = 4;
constexpr int kCodeSize = 8;
constexpr Pair kPairs[] = {pair_0, pair_1, pair_2, pair_3};

std::atomic<long> amount;
std::atomic<bool> storming;
pthread_t threads[kThreads];

void call_all(long number) {
  for (long i = 0; i < 4; ++i) CHECK(kPairs[i](number, number + 1000) == 2 * number + 1000 + i);
}

void* burst(void* thread) {
  const long own = reinterpret_cast<long>(thread);
  for (long i = 0; i < amount; ++i) CHECK(pair_0(i, own) == i + own);
  return nullptr;
}

/// The nap keeps the interrupted handler open for longer than it takes to remove its probe.
void on_alarm(int /*signal*/) {
  const int saved = errno;
  call_all(5);
  const timespec nap{0, amount * 1'000'000};
  nanosleep(&nap, nullptr);
  errno = saved;
}

void* storm(void* /*thread*/) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGALRM;
  event._sigev_un._tid = gettid();
  timer_t timer{};
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  for (long number = 0; storming; ++number) {
    itimerspec soon{};
    if (number % 16 == 0 && timer_gettime(timer, &soon) == 0 && soon.it_value.tv_nsec == 0) {
      soon.it_value.tv_nsec = 50'000;
      timer_settime(timer, 0, &soon, nullptr);
    }
    call_all(number % 1000);
  }
  timer_delete(timer);
  return nullptr;
}

void start_threads(void* (*body)(void*)) {
  for (long i = 0; i < kThreads; ++i) {
    CHECK(pthread_create(&threads[i], nullptr, body, reinterpret_cast<void*>(i)) == 0);
  }
}

const void* code_of(int pair) {
  return program::opaque(reinterpret_cast<const void*>(kPairs[pair]));
}

}  // namespace

int main() {
  char original[4][kCodeSize];
  for (int i = 0; i < 4; ++i) std::memcpy(original[i], code_of(i), kCodeSize);
  std::signal(SIGALRM, on_alarm);

  program::serve([&](std::string_view word, long count) -> long {
    if (word == "intact") {
      long same = 1;
      for (int i = 0; i < 4; ++i) same &= std::memcmp(original[i], code_of(i), kCodeSize) == 0;
      return same;
    }
    storming = word == "storm";
    if (word != "calm") amount = count;
    if (word != "calm") start_threads(storming ? storm : burst);
    if (!storming) {
      for (const pthread_t thread : threads) pthread_join(thread, nullptr);
    }
    return count;
  });
}
