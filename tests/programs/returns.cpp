// Every way to leave a function other than by a plain return. Each command does one N times.
// link: -rdynamic
#include <execinfo.h>
#include <pthread.h>
#include <semaphore.h>
#include <ucontext.h>

#include <csetjmp>

#include "tests/lib/program.h"

namespace {

using Action = void (*)();

volatile long destructions;
std::jmp_buf landing;
sem_t arrived;
sem_t may_leave;

struct Counted {
  Counted() = default;
  Counted(const Counted&) = delete;
  ~Counted() { destructions = destructions + 1; }
};

}  // namespace

PROBED long inner(long number, Action action) {
  const Counted counted;
  action();
  return number + 1;
}
PROBED long tail_caller(long number, Action action) { return inner(number, action); }
PROBED long outer(long number, Action action) {
  const Counted counted;
  try {
    return tail_caller(number, action) + 1;
  } catch (int) {
    destructions = destructions + 100;
    throw;
  }
}
PROBED long descend(long depth) {  // NOLINT(misc-no-recursion)
  return depth == 0 ? 0 : program::opaque(descend(depth - 1)) + 1;
}
PROBED long pong(long left);
PROBED long ping(long left) { return left == 0 ? 0 : pong(left - 1); }
PROBED long pong(long left) { return left == 0 ? 0 : ping(left - 1); }
PROBED void innermost() { asm volatile(""); }

namespace {

void call_through(long number, Action action) { CHECK(outer(number, action) == number + 2); }

void throw_through() {
  destructions = 0;
  try {
    call_through(0, [] { throw 7; });
    CHECK(false);
  } catch (int thrown) {
    CHECK(thrown == 7 && destructions == 102);
  }
}

void jump_across() {
  if (setjmp(landing) == 0) call_through(0, [] { std::longjmp(landing, 1); });
}

void* wait_inside(void* number) {
  call_through(reinterpret_cast<long>(number), [] {
    sem_post(&arrived);
    while (sem_wait(&may_leave) != 0) {
    }
  });
  return nullptr;
}

pthread_t start_waiter(long number) {
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, wait_inside, reinterpret_cast<void*>(number)) == 0);
  sem_wait(&arrived);
  return thread;
}

void cancel_inside() {
  destructions = 0;
  const pthread_t thread = start_waiter(0);
  void* result = nullptr;
  CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
  CHECK(result == PTHREAD_CANCELED && destructions == 2);
}

struct Coroutine {
  ucontext_t own;
  ucontext_t* resumer;
  char stack[65536];
};
Coroutine coroutines[3];
Coroutine* volatile current;

void* resume(void* coroutine) {
  ucontext_t here;
  current = static_cast<Coroutine*>(coroutine);
  current->resumer = &here;
  swapcontext(&here, &current->own);
  return nullptr;
}

void run_coroutine() {
  call_through(current - coroutines, [] { swapcontext(&current->own, current->resumer); });
  setcontext(current->resumer);
}

/// The first to enter is the first to return, and the last returns on another thread.
void interleave_coroutines() {
  for (Coroutine& coroutine : coroutines) {
    getcontext(&coroutine.own);
    coroutine.own.uc_stack = {coroutine.stack, 0, sizeof coroutine.stack};
    makecontext(&coroutine.own, run_coroutine, 0);
    resume(&coroutine);
  }
  resume(&coroutines[0]);
  resume(&coroutines[1]);
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, resume, &coroutines[2]) == 0);
  pthread_join(thread, nullptr);
}

void check_backtrace() {
  innermost();
  void* frames[32];
  const int count = backtrace(frames, 32);
  char** const names = backtrace_symbols(frames, count);
  int next = 0;
  for (const char* wanted : {"(inner+", "(outer+", "(__libc_start_main+"}) {
    while (next < count && std::strstr(names[next], wanted) == nullptr) ++next;
    CHECK(next < count);
  }
  std::free(static_cast<void*>(names));
}

long obey(std::string_view word, long count) {
  static pthread_t waiters[64];
  if (word == "descend") return descend(count);
  if (word == "rally") return ping(count);
  for (long i = 0; word == "leave" && i < count; ++i) sem_post(&may_leave);
  for (long i = 0; i < count; ++i) {
    if (word == "call") call_through(i, [] {});
    if (word == "throw") throw_through();
    if (word == "jump") jump_across();
    if (word == "cancel") cancel_inside();
    if (word == "coroutines") interleave_coroutines();
    if (word == "backtrace") call_through(i, check_backtrace);
    if (word == "enter") waiters[i] = start_waiter(i);
    if (word == "leave") pthread_join(waiters[i], nullptr);
  }
  return count;
}

}  // namespace

int main() { program::serve(obey); }
