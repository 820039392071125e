// Has sites that are too close together for a jump each.
//
// `marked` has three markers in a row, and a fourth that a branch lands right behind. dense_00 to
// dense_77 have only short instructions, and no padding near. "call N" calls each N times. "spin"
// starts threads that do so without end, and "stop" ends them and answers how many times they have.
// "fork" does "call" in a child.

#include <sys/wait.h>

#include <atomic>
#include <thread>
#include <vector>

#include "tests/lib/program.h"

asm(R"(
  .text
  .macro marker name, argument
990: nop
  .pushsection .note.stapsdt, "", @note
  .balign 4
  .long 8, 992f - 991f, 3
  .asciz "stapsdt"
991: .quad 990b, 0, \name\()_semaphore
  .asciz "near", "\name", "\argument"
992: .balign 4
  .popsection
  .pushsection .probes, "aw"
  .globl \name\()_semaphore
  .balign 2
\name\()_semaphore: .short 0
  .popsection
  .endm

  .macro begin name
  .globl \name
  .type \name, @function
\name:
  .cfi_startproc
  .endm
  .macro end name
  ret
  .cfi_endproc
  .size \name, . - \name
  .endm
  .macro filler name
  begin \name
  .rept 80
  inc %eax
  .endr
  end \name
  .endm

  filler before_dense
  begin marked
  mov $7, %eax
  marker first, -4@%edi
  marker second, -4@%eax
  marker third, -4@%edi
  add %edi, %eax
  add %edi, %eax
  test $1, %dil
  jz 1f
  add $1, %eax
  dec %eax
  marker odd, -4@%eax
1:add %edi, %eax
  sub $7, %eax
  end marked

  .irpc high, 01234567
  .irpc low, 01234567
  begin dense_\high\low
  mov %edi, %eax
  pause
  add %edi, %eax
  pause
  add %edi, %eax
  end dense_\high\low
  .endr
  .endr
  filler after_dense
)");

extern "C" {
int marked(int number);
int dense_00(int number);
extern volatile short first_semaphore, second_semaphore, third_semaphore;
}

namespace {

constexpr long kDenseFunctions = 64;
constexpr long kDenseSize = 11;

void call_all(int number) {
  CHECK(marked(number) == 3 * number);
  const long first = program::opaque(reinterpret_cast<long>(&dense_00));
  for (long i = 0; i < kDenseFunctions; ++i) {
    CHECK(reinterpret_cast<int (*)(int)>(first + i * kDenseSize)(number) == 3 * number);
  }
}

void call_in_child(int number) {
  const pid_t child = fork();
  if (child == 0) {
    call_all(number);
    _exit(0);
  }
  int status = 1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

}  // namespace

int main() {
  std::vector<std::thread> threads;
  std::atomic<bool> spins = false;
  std::atomic<long> rounds = 0;
  const auto spin = [&] {
    for (; spins; usleep(20)) call_all(static_cast<int>(rounds++));
  };
  program::serve([&](std::string_view word, long number) -> long {
    for (int i = 0; word == "call" && i < number; ++i) call_all(i);
    if (word == "fork") call_in_child(1);
    if (word == "semaphores")
      return first_semaphore * 100 + second_semaphore * 10 + third_semaphore;
    spins = word == "spin" || (spins && word != "stop");
    while (spins && threads.size() < 2) threads.emplace_back(spin);
    for (; !spins && !threads.empty(); threads.pop_back()) threads.back().join();
    return rounds;
  });
}
