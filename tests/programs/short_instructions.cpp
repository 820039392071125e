// Keeps threads in 64 functions, window_00 to window_77, that only a jump over several instructions
// can probe, while signals keep interrupting them there and their handlers linger.
//
// "call N" calls each N times with the argument -1. "rounds" answers how far the threads have come.
// After "hold", one thread's handler has interrupted window_00 in its first bytes, and waits for
// "release". "hold 1" uses an alternate stack. "switch" writes 1 to the file of that name, and
// "read" reads from the file `source`; neither tries twice. "keep 1" and "keep 2" store an address
// inside window_00, and "keep 0" forgets it.

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <csignal>
#include <ctime>

#include "tests/lib/program.h"

// No instruction has five bytes, and no padding is within reach of a short jump. `pause` is slow,
// so that most interrupts come after it.
asm(R"(
  .text
  .macro filler name
  .type \name, @function
\name:
  .cfi_startproc
  .rept 80
  inc %eax
  .endr
  ret
  .cfi_endproc
  .size \name, . - \name
  .endm

  filler before_windows
  .irpc high, 01234567
  .irpc low, 01234567
  .globl window_\high\low
  .type window_\high\low, @function
window_\high\low:
  .cfi_startproc
  pause
  mov %edi, %eax
  add %eax, %eax
  add %edi, %eax
  ret
  .cfi_endproc
  .size window_\high\low, . - window_\high\low
  .endr
  .endr
  filler after_windows
)");
extern "C" int window_00(int number);

namespace {

constexpr int kWindows = 64;
constexpr int kWindowSize = 9;
constexpr int kThreads = 3;

pthread_t threads[kThreads];
std::atomic<long> rounds;
enum class Hold : unsigned char { kNo, kWanted, kHeld };
std::atomic<Hold> hold;

void call_windows(int count, int number) {
  const long first = program::opaque(reinterpret_cast<long>(&window_00));
  for (int i = 0; i < count; ++i) {
    CHECK(reinterpret_cast<int (*)(int)>(first + long{i} * kWindowSize)(number) == 3 * number);
  }
}

void on_signal(int /*signal*/, siginfo_t* /*unused*/, void* context) {
  const long offset = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP] -
                      reinterpret_cast<long>(&window_00);
  Hold wanted = Hold::kWanted;
  const bool holds = offset > 0 && offset < 5 && hold.compare_exchange_strong(wanted, Hold::kHeld);
  const int saved_errno = errno;
  do {
    usleep(100);
  } while (holds && hold == Hold::kHeld);
  errno = saved_errno;
}

void rest(long nanoseconds) {
  timespec until{};
  clock_gettime(CLOCK_MONOTONIC, &until);
  until.tv_sec += (until.tv_nsec + nanoseconds) / 1'000'000'000;
  until.tv_nsec = (until.tv_nsec + nanoseconds) % 1'000'000'000;
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr) == EINTR) {
  }
}

void* keep_calling(void* /*unused*/) {
  const stack_t stack{std::malloc(1 << 16), 0, 1 << 16};
  CHECK(sigaltstack(&stack, nullptr) == 0);
  for (int number = 0;; number = (number + 1) % 1000) {
    call_windows(hold == Hold::kWanted ? 1 : kWindows, number);
    // Rests enough that the daemon keeps up with the hits.
    const bool is_patched = *program::opaque(reinterpret_cast<unsigned char*>(&window_00)) == 0xe9;
    if (++rounds % 200 == 0 || is_patched) rest(is_patched ? 10'000'000 : 100'000);
  }
}

std::atomic<int> held_signal;

void* keep_signalling(void* /*unused*/) {
  for (unsigned turn = 0;; ++turn) {
    const int any = turn % 2 == 0 ? SIGUSR1 : SIGUSR2;
    pthread_kill(threads[turn % kThreads], held_signal != 0 ? held_signal.load() : any);
    usleep(100);
  }
}

/// As a scheduler would that saves a context in a form of its own, or in a shared file.
void keep_address(long where) {
  static volatile long in_variable;
  static auto* const in_file = [] {
    const int fd = memfd_create("contexts", 0);
    CHECK(ftruncate(fd, 4096) == 0);
    return static_cast<volatile long*>(
        mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  }();
  constexpr long kSecondInstruction = 2;
  const long first = program::opaque(reinterpret_cast<long>(&window_00));
  in_variable = where == 1 ? first + kSecondInstruction : 0;
  *in_file = where == 2 ? first + kSecondInstruction : 0;
  CHECK(in_variable == 0 || *in_file == 0);
}

}  // namespace

int main() {
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGUSR1, &action, nullptr);
  action.sa_flags |= SA_ONSTACK;
  sigaction(SIGUSR2, &action, nullptr);
  for (pthread_t& thread : threads) {
    CHECK(pthread_create(&thread, nullptr, keep_calling, nullptr) == 0);
  }
  pthread_t signaller{};
  CHECK(pthread_create(&signaller, nullptr, keep_signalling, nullptr) == 0);

  program::serve([](std::string_view word, long number) {
    for (long i = 0; word == "call" && i < number; ++i) call_windows(kWindows, -1);
    if (char byte = 0; word == "read") CHECK(read(open("source", O_RDONLY), &byte, 1) == 1);
    if (word == "switch") CHECK(write(open("switch", O_WRONLY), "1", 1) == 1);
    if (word == "release") hold = Hold::kNo;
    if (word == "keep") keep_address(number);
    if (word == "hold") {
      held_signal = number == 0 ? SIGUSR1 : SIGUSR2;
      hold = Hold::kWanted;
      while (hold != Hold::kHeld) usleep(1000);
    }
    return rounds.load();
  });
}
