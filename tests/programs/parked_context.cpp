// parked_context KIND: a signal interrupts an endless loop, and the interrupted context is parked
// where no thread's stack pointer leads. The loop ends only if that context is moved out of it.
//
// Prints the loop's address, that of the way out, and "ready". A line of input resumes the context.
//   swapped  the handler switches to another stack
//   deep     the handler goes 80 MiB down its own stack
//   copied   the handler copies the registers elsewhere, and wipes its frame's
//   large    as swapped, in a process with much memory
//   late     as large, but it parks, on a new thread, only after a first line of input. Its memory
//            holds many contexts that were interrupted at address 1.

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <csignal>

#include "tests/lib/program.h"
#include "tests/programs/endless_loop.h"

namespace {

constexpr std::size_t kDepth = 80 << 20;
std::string_view kind;
std::atomic<int> entered;
// These lie below every mapping, so a search passes them first.
alignas(64) char thread_stack[1 << 18];
alignas(64) char other_stack[1 << 16];
ucontext_t parked;
ucontext_t other;
gregset_t registers;

void say(std::string_view text) { CHECK(write(STDOUT_FILENO, text.data(), text.size()) > 0); }

void wait_for_input() {
  char byte = 0;
  say("ready\n");
  CHECK(read(STDIN_FILENO, &byte, 1) == 1);
}

[[gnu::noinline]] void wait_far_below() {
  char hole[kDepth];
  program::opaque(&hole[0]);
  wait_for_input();
  program::opaque(&hole[0]);
}

void park(int /*signal*/, siginfo_t* /*info*/, void* context) {
  if (kind == "deep") {
    wait_far_below();
  } else if (kind == "copied") {
    greg_t* const own = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    std::memcpy(registers, own, sizeof registers);
    explicit_bzero(own, sizeof registers);
    wait_for_input();
    std::memcpy(own, program::opaque(&registers[0]), sizeof registers);
  } else {
    CHECK(getcontext(&other) == 0);
    other.uc_stack = {other_stack, 0, sizeof other_stack};
    other.uc_link = &parked;
    makecontext(&other, wait_for_input, 0);
    CHECK(swapcontext(&parked, &other) == 0);
  }
}

void fill_memory() {
  constexpr std::size_t kWords = (64 << 20) / sizeof(greg_t);
  auto* const words = static_cast<greg_t*>(std::malloc(kWords * sizeof(greg_t)));
  for (std::size_t i = 0; i < kWords; i += 512) {
    words[i + REG_RIP] = i % (1 << 17) == 0 ? 1 : 0;
    words[i + REG_CSGSFS] = 0x002b000000000033;
  }
  program::opaque(words);
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  alarm(30);  // In case nothing moves it.
  kind = argv[1];
  dprintf(STDOUT_FILENO, "%p\n%p\n", loop_start, loop_exit);
  struct sigaction action{};
  action.sa_sigaction = park;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  CHECK(sigaction(SIGUSR1, &action, nullptr) == 0);
  if (kind == "large" || kind == "late") fill_memory();
  if (kind == "late") wait_for_input();

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK((kind == "deep"
             ? pthread_attr_setstacksize(&attributes, kDepth + (1 << 20))
             : pthread_attr_setstack(&attributes, thread_stack, sizeof thread_stack)) == 0);
  pthread_t thread{};
  const auto run_loop = [](void*) -> void* { return enter_loop(&entered), nullptr; };
  CHECK(pthread_create(&thread, &attributes, run_loop, nullptr) == 0);
  while (entered == 0) usleep(1000);
  CHECK(pthread_kill(thread, SIGUSR1) == 0 && pthread_join(thread, nullptr) == 0);
}
