// "live N" has N threads alive at once, each calling per_thread() ten times. "brief N" starts N
// threads, eight at a time, each calling it once. It is passed the thread's id.

#include <pthread.h>

#include "tests/lib/program.h"

PROBED long per_thread(long tid) {
  static volatile long offset = 1;
  return tid + offset;
}

namespace {

constexpr long kMostThreads = 8192;
pthread_t threads[kMostThreads];
pthread_barrier_t all_alive;

void* call_once(void* /*unused*/) {
  const long tid = gettid();
  CHECK(per_thread(tid) == tid + 1);
  return nullptr;
}

void* call_in_company(void* /*unused*/) {
  for (int i = 0; i < 10; ++i) {
    call_once(nullptr);
    if (i % 5 == 0) pthread_barrier_wait(&all_alive);
  }
  return nullptr;
}

void run_threads(long count, void* (*body)(void*)) {
  CHECK(count <= kMostThreads);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 16);
  for (long i = 0; i < count; ++i) CHECK(pthread_create(&threads[i], &small, body, nullptr) == 0);
  for (long i = 0; i < count; ++i) pthread_join(threads[i], nullptr);
}

}  // namespace

int main() {
  program::serve([](std::string_view word, long count) {
    if (word == "live") {
      pthread_barrier_init(&all_alive, nullptr, count);
      run_threads(count, call_in_company);
    }
    for (long left = count; word == "brief" && left > 0; left -= 8) {
      run_threads(left < 8 ? left : 8, call_once);
    }
    return count;
  });
}
