// endless_loop KIND: runs a loop that ends only if its instruction pointer is moved out of it.
//
// Prints the loop's address and that of the way out. Once the loop has been entered, it prints
// "ready". Kinds:
//   threads    eight threads are in the loop
//   handler    a signal handler has interrupted it, and waits for a line of input
//   alternate  likewise, but a second handler, on an alternate stack, does the waiting

#include <pthread.h>

#include <atomic>
#include <csignal>

#include "tests/lib/program.h"
#include "tests/programs/endless_loop.h"

namespace {

std::atomic<int> entered;
bool use_alternate_stack = false;

void* run_loop(void* /*unused*/) {
  const stack_t stack{std::malloc(1 << 16), 0, 1 << 16};
  CHECK(sigaltstack(&stack, nullptr) == 0);
  enter_loop(&entered);
  return stack.ss_sp;
}

void wait_for_input(int /*signal*/) {
  char byte = 0;
  CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
  CHECK(read(STDIN_FILENO, &byte, 1) == 1);
}

void interrupt_loop(int signal) {
  use_alternate_stack ? void(raise(SIGUSR2)) : wait_for_input(signal);
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  alarm(60);  // In case nothing moves it.
  const std::string_view kind = argv[1];
  use_alternate_stack = kind == "alternate";
  dprintf(STDOUT_FILENO, "%p\n%p\n", loop_start, loop_exit);
  struct sigaction action{};
  action.sa_handler = interrupt_loop;
  sigaction(SIGUSR1, &action, nullptr);
  action.sa_handler = wait_for_input;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR2, &action, nullptr);

  pthread_t threads[8];
  const int count = kind == "threads" ? 8 : 1;
  for (int i = 0; i < count; ++i) {
    CHECK(pthread_create(&threads[i], nullptr, run_loop, nullptr) == 0);
  }
  while (entered != count) usleep(1000);
  kind == "threads" ? void(dprintf(STDOUT_FILENO, "ready\n"))
                    : void(pthread_kill(threads[0], SIGUSR1));
  for (int i = 0; i < count; ++i) pthread_join(threads[i], nullptr);
}
