#pragma once

#include <atomic>

/// Adds 1 to `entered`, and loops at loop_start. It returns only if it is moved to loop_exit.
extern "C" void enter_loop(std::atomic<int>* entered);
extern "C" const char loop_start[], loop_exit[];
asm(R"(
  .text
enter_loop:
  lock incl (%rdi)
loop_start:
  jmp loop_start
loop_exit:
  ret
)");
