// Forbids its caller the TSC with a system call of its own.

asm(R"(
  .text
  .globl forbid_tsc
  .type forbid_tsc, @function
forbid_tsc:
  mov $26, %edi
  mov $2, %esi
  mov $157, %eax
  syscall
  ret
  .size forbid_tsc, . - forbid_tsc
)");
