// link: -rdynamic
// needs: libdweller_plugin
//
// dweller KIND: answers commands from inside something, and never leaves it. "call N" calls work().
//
// It could call dlopen in these:
//   handler     a signal handler that interrupted raise, in a child that was forked there
//   alternate   a handler on an alternate stack, which interrupted sigsuspend
//   qsort, once a callback from libc
//   coroutine   a context whose stack is in the heap
//   bare_clone  main, while a thread that glibc did not make waits
//   no_tsc      main, with rdtsc forbidden
// It could not in these:
//   iterate     the callback of dl_iterate_phdr
//   fork        a fork handler
//   in_malloc   a handler of a fault in malloc
//   hidden      the same, in a function without unwind information
//   locked      main, holding a lock that a constructor on another thread waits for, until "unlock"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <atomic>
#include <csignal>

#include "tests/lib/program.h"

PROBED long work(long value) { return program::opaque(value) * 1000003 + 7; }

extern "C" void call_without_unwind_information(void (*function)());
asm(R"(
  .text
call_without_unwind_information:
  push %rbx
  call *%rdi
  ud2
)");

namespace {

constexpr std::size_t kStackSize = 100 << 10;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
std::atomic<bool> is_constructing;

[[noreturn]] void dwell() {
  program::serve([](std::string_view word, long count) -> long {
    if (word == "unlock") return pthread_mutex_unlock(&lock);
    for (long i = 0; word == "call" && i < count; ++i) CHECK(work(i) == i * 1000003 + 7);
    return getpid();
  });
  _exit(0);
}

void handle(int signal, void (*handler)(int), int flags = 0) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  CHECK(sigaction(signal, &action, nullptr) == 0);
}

void dwell_in_forked_handler() {
  handle(SIGUSR1, [](int) {
    if (fork() == 0) dwell();
  });
  CHECK(raise(SIGUSR1) == 0);
  int status = 0;
  _exit(wait(&status) > 0 && status == 0 ? 0 : 1);
}

void dwell_on_alternate_stack() {
  const stack_t stack{std::malloc(kStackSize), 0, kStackSize};
  CHECK(sigaltstack(&stack, nullptr) == 0);
  handle(SIGALRM, [](int) { dwell(); }, SA_ONSTACK);
  ualarm(1000, 0);
  for (sigset_t none{};;) sigsuspend(&none);
}

void dwell_in_coroutine() {
  ucontext_t context;
  CHECK(getcontext(&context) == 0);
  context.uc_stack = {std::malloc(kStackSize), 0, kStackSize};
  makecontext(&context, dwell, 0);
  setcontext(&context);
}

void start_bare_thread() {
  static char stack[kStackSize];
  const auto wait_for_ever = [](void*) -> int {
    for (;;) syscall(SYS_pause);
  };
  CHECK(clone(wait_for_ever, stack + sizeof stack, CLONE_VM | CLONE_SIGHAND | CLONE_THREAD,
              nullptr) > 0);
}

void fault_in_malloc(void (*handler)(int)) {
  handle(SIGSEGV, handler);
  // malloc writes the size of what is left of the heap at the end of the block that it hands out.
  const auto end = reinterpret_cast<std::uintptr_t>(program::opaque(std::malloc(5000))) + 5000;
  CHECK(mprotect(reinterpret_cast<void*>((end + 8192) & ~4095UL), 16384, PROT_NONE) == 0);
  for (;;) program::opaque(std::malloc(5000));
}

void block_a_constructor() {
  CHECK(pthread_mutex_lock(&lock) == 0);
  pthread_t thread{};
  const auto load = [](void*) -> void* {
    CHECK(dlopen("$ORIGIN/libdweller_plugin.so", RTLD_NOW) != nullptr);
    return nullptr;
  };
  CHECK(pthread_create(&thread, nullptr, load, nullptr) == 0);
  while (!is_constructing) usleep(1000);
}

}  // namespace

extern "C" void construct_plugin() {
  is_constructing = true;
  CHECK(pthread_mutex_lock(&lock) == 0 && pthread_mutex_unlock(&lock) == 0);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const std::string_view kind = argv[1];
  if (kind == "handler") dwell_in_forked_handler();
  if (kind == "alternate") dwell_on_alternate_stack();
  if (kind == "coroutine") dwell_in_coroutine();
  if (kind == "qsort")
    qsort(static_cast<void*>(argv), 2, sizeof *argv,
          [](const void*, const void*) -> int { dwell(); });
  if (pthread_once_t once = PTHREAD_ONCE_INIT; kind == "once") pthread_once(&once, dwell);
  if (kind == "iterate")
    dl_iterate_phdr([](dl_phdr_info*, size_t, void*) -> int { dwell(); }, nullptr);
  if (kind == "fork") CHECK(pthread_atfork(dwell, nullptr, nullptr) == 0 && fork() >= 0);
  if (kind == "in_malloc") fault_in_malloc([](int) { dwell(); });
  if (kind == "hidden") fault_in_malloc([](int) { call_without_unwind_information(dwell); });
  if (kind == "locked") block_a_constructor();
  if (kind == "bare_clone") start_bare_thread();
  if (kind == "no_tsc") CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
  dwell();
}
