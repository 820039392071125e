// The program that scripts/run-timing probes. It calls 512 functions, a hundred times a second.
#include <unistd.h>

// Each starts with a 5-byte instruction, as the kernel's do, so that +5 is a boundary as well.
asm(R"(
  .pushsection .text
  .macro step
  .subsection 1
  .p2align 4
  .type step_\@, @function
step_\@:
  mov $1, %eax
  add %rdi, %rax
  ret
  .size step_\@, . - step_\@
  .subsection 2
  mov %rax, %rdi
  call step_\@
  .endm

  .subsection 2
  .p2align 4
  .type count_steps, @function
count_steps:
  xor %eax, %eax
  .rept 512
  step
  .endr
  ret
  .size count_steps, . - count_steps
  .popsection
)");

extern "C" long count_steps();

int main() {
  while (count_steps() == 512) usleep(10'000);
  return 1;
}
