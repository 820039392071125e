// Makes any system call, at an instruction that a branch leads straight to.

asm(R"(
  .text
  .globl any_call
  .type any_call, @function
any_call:
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  jmp 1f
1:
  syscall
  ret
  .size any_call, . - any_call
)");
