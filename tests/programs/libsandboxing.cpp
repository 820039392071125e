// Forbids its caller the TSC, or installs a filter, with a system call of its own.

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

  .globl call_seccomp
  .type call_seccomp, @function
call_seccomp:
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  mov $317, %eax
  syscall
  ret
  .size call_seccomp, . - call_seccomp
)");
