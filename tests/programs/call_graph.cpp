// Makes calls whose graph is known, and leaves them in every way that a program can.
// compile: -O2
#include <pthread.h>
#include <ucontext.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <thread>

#include "tests/lib/program.h"

using program::opaque;

namespace {

sigjmp_buf landing;
ucontext_t main_context;
ucontext_t side_context;

/// Takes at least that long, and is no function of its own.
[[gnu::always_inline]] inline void spend(long milliseconds) {
  CHECK(usleep(static_cast<useconds_t>(milliseconds * 1000)) == 0);
}

}  // namespace

PROBED long cg_leaf(long n) { return opaque(n) + 1; }
PROBED long cg_branch(long n) { return opaque(cg_leaf(n) + cg_leaf(n)); }
PROBED long cg_root(long n) { return opaque(cg_branch(n) + cg_leaf(n)); }
PROBED long cg_tail(long n) { return cg_branch(opaque(n) + 1); }
PROBED long cg_recurse(long n) { return n == 0 ? (spend(10), 0) : opaque(cg_recurse(n - 1)) + 1; }
PROBED long cg_nap(long milliseconds) { return spend(milliseconds), opaque(0L); }
PROBED long cg_naps(long milliseconds) { return opaque(cg_nap(0) + cg_nap(milliseconds)); }

/// Is not traced by `cg_*`. Its callee is deeper on the stack than any call that was unwound.
PROBED long through_big_frame() {
  std::array<volatile char, 8192> room{};
  return opaque(cg_leaf(room[0]));
}

PROBED long cg_cleanup() { return opaque(0L); }
PROBED long cg_thrower(long n) { return n == 0 ? throw 1 : opaque(n); }
PROBED long cg_guarded() {
  struct Guard {
    ~Guard() { cg_cleanup(); }
  } const guard;
  return opaque(cg_thrower(0));
}
PROBED long cg_catcher(long milliseconds) {
  try {
    return opaque(cg_guarded());
  } catch (int) {
    spend(milliseconds);
  }
  return opaque(through_big_frame());
}

PROBED long cg_jumper(long n) { return n == 0 ? (siglongjmp(landing, 1), 0) : opaque(n); }
PROBED long cg_jumped_over() { return opaque(cg_jumper(0)); }
PROBED long cg_lander(long milliseconds) {
  if (sigsetjmp(landing, 1) == 0) return opaque(cg_jumped_over());
  spend(milliseconds);
  return opaque(through_big_frame());
}

PROBED void cg_handler(int /*signal*/) { opaque(cg_leaf(0)); }
PROBED long cg_signalled() { return opaque(raise(SIGUSR1) + cg_leaf(0)); }

PROBED long cg_yield() { return opaque(swapcontext(&side_context, &main_context)); }
PROBED long cg_resume() { return opaque(swapcontext(&main_context, &side_context)); }

PROBED long cg_wait() { return opaque(std::getchar() + cg_leaf(0)); }
PROBED long cg_exit_thread(long n) { return n == 0 ? (pthread_exit(nullptr), 0) : opaque(n); }

/// A long call that makes many short ones.
PROBED long cg_batch() {
  long sum = 0;
  for (long n = 0; n < 20000; ++n) sum += cg_leaf(n);
  return opaque(sum);
}

namespace shapes {
template <typename T>
[[gnu::noinline]] long area(T side) {
  return opaque(static_cast<long>(side * side));
}
}  // namespace shapes

namespace {

long signal_on_higher_stack() {
  std::array<char, 65536> room{};
  stack_t stack = {room.data(), 0, room.size()};
  struct sigaction action = {};
  action.sa_handler = cg_handler;
  action.sa_flags = SA_ONSTACK;
  CHECK(sigaltstack(&stack, nullptr) == 0 && sigaction(SIGUSR1, &action, nullptr) == 0);
  const long result = cg_signalled();
  stack.ss_flags = SS_DISABLE;
  CHECK(sigaltstack(&stack, nullptr) == 0);
  return result;
}

long run_coroutine() {
  static std::array<char, 65536> room;
  CHECK(getcontext(&side_context) == 0);
  side_context.uc_stack = {room.data(), 0, room.size()};
  side_context.uc_link = &main_context;
  makecontext(&side_context, [] { opaque(cg_yield()); }, 0);
  return cg_resume() + cg_resume() + cg_leaf(0);
}

long run_threads(long calls) {
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([calls] {
      for (long n = 0; n < calls; ++n) cg_root(n);
    });
  }
  return 0;
}

long run(std::string_view word, long n) {
  if (word == "tail") return cg_tail(n) + cg_leaf(n);
  if (word == "recurse") return cg_recurse(n);
  if (word == "nap") return cg_naps(n);
  if (word == "throw") return cg_catcher(n);
  if (word == "jump") return cg_lander(n);
  if (word == "signal") return signal_on_higher_stack();
  if (word == "coroutine") return run_coroutine();
  if (word == "threads") return run_threads(n);
  if (word == "wait") return cg_wait() + std::getchar();
  if (word == "area") return shapes::area(opaque(n));
  if (word == "exit_thread") return std::jthread(cg_exit_thread, 0).join(), 0;
  CHECK(word == "call" || word == "batch");
  for (long i = 0; i < n; ++i) word == "call" ? cg_root(i) : cg_batch();
  return 0;
}

}  // namespace

int main() { program::serve(run); }
