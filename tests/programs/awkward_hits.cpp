// Hits probes where a tracer has least room. Each command takes a count:
//   libc      new threads whose first act is malloc, free, mmap, memcpy or pthread_mutex_lock
//   blocked   a thread with every signal blocked
//   handlers  inside the program's own SIGTRAP and SIGSEGV handlers, on a small alternate stack
//   storm     under timer signals whose handler hits the same probe; answers with the calls made
// compile: -fno-builtin -U_FORTIFY_SOURCE
// link: -Wl,-z,now
#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "tests/lib/program.h"

PROBED long successor(long number) {
  static volatile long one = 1;
  return number + one;
}

namespace {

/// A size that nothing else in the process asks for.
constexpr std::size_t kOddSize = 777;
constexpr std::size_t kPage = 4096;

std::atomic<long> calls;
std::atomic<long> signals;
char* guarded_page;

void call_successor() {
  const long number = calls++;
  CHECK(successor(number) == number + 1);
}

void* map(std::size_t size, int protection) {
  void* memory = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

void in_thread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, nullptr, body, argument) == 0);
  CHECK(pthread_join(thread, nullptr) == 0);
}

void use_libc(long count) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static const std::array<void* (*)(void*), 5> first_acts = {
      [](void* block) { return *static_cast<void**>(block) = malloc(kOddSize); },
      [](void* block) -> void* {
        static const std::array<char, kOddSize> zeros{};
        return std::memcpy(*static_cast<void**>(block), zeros.data(), kOddSize);
      },
      [](void* block) -> void* {
        free(*static_cast<void**>(block));
        return nullptr;
      },
      [](void*) -> void* {
        CHECK(munmap(map(kOddSize, PROT_READ), kOddSize) == 0);
        return nullptr;
      },
      [](void*) -> void* {
        CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
        return nullptr;
      }};
  for (long i = 0; i < count; ++i) {
    void* block = nullptr;
    for (const auto act : first_acts) in_thread(act, static_cast<void*>(&block));
  }
}

void with_signals_blocked(long count) {
  in_thread(
      [](void* times) -> void* {
        sigset_t all;
        sigfillset(&all);
        CHECK(pthread_sigmask(SIG_SETMASK, &all, nullptr) == 0);
        for (long i = 0; i < *static_cast<long*>(times); ++i) call_successor();
        return nullptr;
      },
      &count);
}

void handle(int signal, void (*handler)(int), int flags) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  CHECK(sigaction(signal, &action, nullptr) == 0);
}

void use_signal_stack(char* bottom, std::size_t size) {
  const stack_t stack{bottom, 0, size};
  CHECK(sigaltstack(&stack, nullptr) == 0);
}

/// Leaves a handler this much more than the kernel's frame and a bare handler need.
void use_small_signal_stack() {
  constexpr std::size_t kSpare = 1536;
  constexpr std::size_t kAmple = 16 * kPage;
  char* bottom = static_cast<char*>(map(kPage + kAmple, PROT_READ | PROT_WRITE)) + kPage;
  CHECK(mprotect(bottom - kPage, kPage, PROT_NONE) == 0);
  use_signal_stack(bottom, kAmple);
  handle(SIGUSR1, [](int) {}, SA_ONSTACK);
  CHECK(raise(SIGUSR1) == 0);
  const char* deepest = std::find_if(bottom, bottom + kAmple, [](char byte) { return byte != 0; });
  use_signal_stack(bottom, static_cast<std::size_t>(bottom + kAmple - deepest) + kSpare);
}

/// A new thread, so that its first hit is in a handler.
void* take_own_signals(void* times) {
  use_small_signal_stack();
  for (long i = 0; i < *static_cast<long*>(times); ++i) {
    asm volatile("int3");
    CHECK(mprotect(guarded_page, kPage, PROT_NONE) == 0);
    *static_cast<volatile char*>(guarded_page) = 1;
  }
  return nullptr;
}

void in_own_handlers(long count) {
  guarded_page = static_cast<char*>(map(kPage, PROT_NONE));
  const auto handler = [](int signal) {
    ++signals;
    call_successor();
    if (signal == SIGSEGV) CHECK(mprotect(guarded_page, kPage, PROT_READ | PROT_WRITE) == 0);
  };
  handle(SIGTRAP, handler, SA_ONSTACK);
  handle(SIGSEGV, handler, SA_ONSTACK);
  in_thread(take_own_signals, &count);
  CHECK(signals == 2 * count);
}

void under_timer_signals(long count) {
  handle(
      SIGALRM,
      [](int) {
        ++signals;
        call_successor();
      },
      SA_RESTART);
  itimerval timer{{0, 50}, {0, 50}};
  CHECK(setitimer(ITIMER_REAL, &timer, nullptr) == 0);
  while (signals < count) call_successor();
  timer = {};
  CHECK(setitimer(ITIMER_REAL, &timer, nullptr) == 0);
}

}  // namespace

int main() {
  program::serve([](std::string_view word, long count) {
    calls = signals = 0;
    if (word == "libc") use_libc(count);
    if (word == "blocked") with_signals_blocked(count);
    if (word == "handlers") in_own_handlers(count);
    if (word == "storm") under_timer_signals(count);
    return calls.load();
  });
}
