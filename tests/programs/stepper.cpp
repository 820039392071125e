// Single-steps a thread through a probe's handler, to do things at an exact point in it.
//
//   hold     stops the thread inside the handler, just after it has written a record
//   release  lets it finish
//   escape   leaves the handler by longjmp from that point
//   unwind   counts the steps of a call at which backtrace() finds the real caller
//   call N   makes N ordinary calls on the same thread
#include <execinfo.h>
#include <pthread.h>
#include <semaphore.h>
#include <ucontext.h>

#include <csetjmp>
#include <csignal>

#include "probes/abi/layout.h"
#include "tests/lib/program.h"

namespace {

enum class Job : char { kCall, kHold, kEscape, kUnwind };
constexpr long kTrapFlag = 0x100;

volatile Job job;
volatile long amount;
volatile bool stepping;
volatile std::uint32_t first_head;
void* volatile real_caller;
const utracefs::agent::ThreadSlot* slot;
sem_t started;
sem_t reached;
sem_t released;
sigjmp_buf escape;

const utracefs::agent::ThreadSlot* find_first_slot() {
  FILE* maps = std::fopen("/proc/self/maps", "r");
  char line[512];
  while (std::fgets(line, sizeof line, maps) != nullptr) {
    if (std::strstr(line, "utracefs-data") == nullptr) continue;
    std::fclose(maps);
    return reinterpret_cast<utracefs::agent::Data*>(std::strtoul(line, nullptr, 16))->slots;
  }
  CHECK(false);
  return nullptr;
}

bool finds_real_caller() {
  void* frames[32];
  const int count = backtrace(frames, 32);
  for (int i = 0; i < count; ++i) {
    if (frames[i] == real_caller) return true;
  }
  return false;
}

void on_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const bool inside = slot->sequence % 2 != 0;
  if (job == Job::kUnwind) {
    const bool found = finds_real_caller();
    CHECK(found || !inside);
    if (inside) amount = amount + 1;
  } else if (inside && slot->head != first_head) {
    if (job == Job::kEscape) siglongjmp(escape, 1);
    stepping = false;
    sem_post(&reached);
    sem_wait(&released);
  }
  if (!stepping) static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL] &= ~kTrapFlag;
}

}  // namespace

PROBED long stepped(long number) {
  static volatile long factor = 3;
  return number * factor;
}

PROBED void step_through_call() {
  real_caller = __builtin_return_address(0);
  first_head = slot->head;
  stepping = true;
  asm volatile("pushfq; orq %0, (%%rsp); popfq" : : "i"(kTrapFlag) : "memory", "cc");
  const long result = stepped(7);
  stepping = false;
  CHECK(result == 21);
}

PROBED void* work(void* /*unused*/) {
  finds_real_caller();  // loads the unwinder
  for (;;) {
    sem_wait(&started);
    if (job == Job::kCall) {
      for (long i = 0; i < amount; ++i) CHECK(stepped(i) == 3 * i);
    } else if (sigsetjmp(escape, 1) == 0) {
      step_through_call();
    }
    sem_post(&reached);
  }
}

int main() {
  slot = find_first_slot();
  struct sigaction action{};
  action.sa_sigaction = on_step;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, nullptr);
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, work, nullptr) == 0);

  program::serve([](std::string_view word, long count) {
    if (word == "release") {
      sem_post(&released);
    } else {
      job = word == "hold"     ? Job::kHold
            : word == "escape" ? Job::kEscape
            : word == "unwind" ? Job::kUnwind
                               : Job::kCall;
      amount = count;
      sem_post(&started);
    }
    sem_wait(&reached);
    return word == "hold" ? static_cast<long>(slot->sequence % 2) : amount;
  });
}
