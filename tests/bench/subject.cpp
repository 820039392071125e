// The program that the benchmarks trace. Each command does something N times, and answers with the
// picoseconds that it took each time. With arguments, it obeys one command and exits.
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <thread>
#include <vector>

#include "probes/arch/agent.h"
#include "tests/lib/program.h"

extern "C" long pushes(long first, long second);
extern "C" long steps(long first, long second);

namespace {

constexpr char kText[] = "a string of thirty-one letters.";

long now(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// By the thread's own CPU time, which leaves out what a tracer does on the same CPU.
template <long (*function)(long, long)>
long time_calls(long count, const void* argument) {
  const long start = now(CLOCK_THREAD_CPUTIME_ID);
  for (long i = 0; i < count; ++i) function(reinterpret_cast<long>(argument), i);
  return (now(CLOCK_THREAD_CPUTIME_ID) - start) * 1000 / count;
}

// What no hit can do without, and what none that reads the heap can.
long read_time_stamp(long /*unused*/, long /*unused*/) {
  return static_cast<long>(utracefs::machine::read_tsc());
}

long read_by_kernel(long address, long /*unused*/) {
  static const pid_t kSelf = getpid();
  char copy[sizeof kText];
  const iovec to{copy, sizeof copy};
  const iovec from{reinterpret_cast<void*>(address), sizeof copy};
  return process_vm_readv(kSelf, &to, 1, &from, 1, 0);
}

/// Maps a page, writes the text there and unmaps it, with a probed call in between if `calls`.
template <bool calls>
long map_and_unmap(long /*unused*/, long number) {
  void* const page =
      mmap(nullptr, sizeof kText, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(page != MAP_FAILED);
  std::memcpy(page, kText, sizeof kText);
  if (calls) pushes(reinterpret_cast<long>(page), number);
  return munmap(page, sizeof kText);
}

void pin_to(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof set, &set);
}

/// The second thread lives on, so that it is as warm as the first.
long time_two_threads(long count) {
  static pthread_barrier_t barrier;
  static long shared_count;
  static long other_cost;
  static pthread_t other;
  if (shared_count == 0) {
    pthread_barrier_init(&barrier, nullptr, 2);
    const auto body = [](void*) -> void* {
      pin_to(0);
      for (;;) {
        pthread_barrier_wait(&barrier);
        other_cost = time_calls<pushes>(shared_count, nullptr);
        pthread_barrier_wait(&barrier);
      }
    };
    CHECK(pthread_create(&other, nullptr, body, nullptr) == 0);
  }
  shared_count = count;
  pthread_barrier_wait(&barrier);
  const long cost = time_calls<pushes>(count, nullptr);
  pthread_barrier_wait(&barrier);
  return (cost + other_cost) / 2;
}

/// Makes `rate` calls a second, evenly, for that many seconds.
long time_paced_calls(long rate, long seconds) {
  constexpr long kBurst = 1000;
  const long start = now(CLOCK_MONOTONIC);
  for (long made = 0; made < seconds * rate; made += kBurst) {
    while (now(CLOCK_MONOTONIC) - start < made * 1'000'000'000 / rate) {
    }
    for (long i = 0; i < kBurst; ++i) pushes(made, i);
  }
  return (now(CLOCK_MONOTONIC) - start) * 1000 / (seconds * rate);
}

/// Four threads, two on each CPU, call as fast as they can. Returns how many calls they made.
long count_crowd_calls(long seconds) {
  constexpr long kBurst = 1000;
  const long end = now(CLOCK_MONOTONIC) + seconds * 1'000'000'000;
  std::atomic<long> calls = 0;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int number = 0; number < 4; ++number) {
    threads.emplace_back([&calls, end, number] {
      pin_to(number % 2);
      long made = 0;
      for (; now(CLOCK_MONOTONIC) < end; made += kBurst) {
        for (long i = 0; i < kBurst; ++i) pushes(made, i);
      }
      calls += made;
    });
  }
  threads.clear();
  return calls;
}

/// The median, from the call to the child's end.
template <typename Start>
long time_children(long count, Start start_child) {
  std::vector<long> times;
  for (long i = 0; i < count; ++i) {
    const long start = now(CLOCK_MONOTONIC);
    int status = 0;
    CHECK(waitpid(start_child(), &status, 0) > 0 && status == 0);
    times.push_back((now(CLOCK_MONOTONIC) - start) * 1000);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

pid_t fork_child() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  return child;
}

pid_t spawn_self() {
  char word[] = "exit";
  char* const arguments[] = {program_invocation_name, word, nullptr};
  pid_t child = 0;
  CHECK(posix_spawn(&child, arguments[0], nullptr, nullptr, arguments, environ) == 0);
  return child;
}

/// The threads call for as long as the program lives.
long start_flood(long threads, char* text) {
  const auto body = [](void* argument) -> void* {
    for (long i = 0;; ++i) pushes(reinterpret_cast<long>(argument), i);
  };
  pthread_t thread{};
  for (long i = 0; i < threads; ++i) CHECK(pthread_create(&thread, nullptr, body, text) == 0);
  return 0;
}

/// The children sleep for as long as the program lives.
long start_workers(long count) {
  for (long i = 0; i < count; ++i) {
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) pause();
  }
  return 0;
}

/// On the heap. The second word of each of two blocks leads on, to three numbers.
const void* make_members() {
  const void* next = new long[3]{11, 22, 33};
  for (int level = 0; level < 2; ++level) {
    next = static_cast<const void*>(new const void*[2]{nullptr, next});
  }
  return next;
}

long obey(std::string_view word, long count) {
  static char* const on_heap = strdup(kText);
  static const void* const kMembers = make_members();
  char on_stack[sizeof kText];
  std::memcpy(on_stack, kText, sizeof kText);
  if (word == "pushes") return time_calls<pushes>(count, nullptr);
  if (word == "steps") return time_calls<steps>(count, nullptr);
  if (word == "stack") return time_calls<pushes>(count, on_stack);
  if (word == "module") return time_calls<pushes>(count, kText);
  if (word == "heap") return time_calls<pushes>(count, on_heap);
  if (word == "members") return time_calls<pushes>(count, kMembers);
  if (word == "rdtsc") return time_calls<read_time_stamp>(count, nullptr);
  if (word == "readv") return time_calls<read_by_kernel>(count, on_heap);
  if (word == "unmaps") return time_calls<map_and_unmap<false>>(count, nullptr);
  if (word == "fetched_unmaps") return time_calls<map_and_unmap<true>>(count, nullptr);
  if (word == "threads") return time_two_threads(count);
  if (word == "paced") return time_paced_calls(count, 2);
  if (word == "paced_briefly") return time_paced_calls(count, 1);
  if (word == "crowd") return count_crowd_calls(count);
  if (word == "flood") return start_flood(count, on_heap);
  if (word == "workers") return start_workers(count);
  if (word == "fork") return time_children(count, fork_child);
  if (word == "spawn") return time_children(count, spawn_self);
  CHECK(word == "pin");
  pin_to(static_cast<int>(count));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 1) program::serve(obey);
  if (argc == 3) std::printf("%ld\n", obey(argv[1], program::argument(argc, argv, 2, 0)));
}
