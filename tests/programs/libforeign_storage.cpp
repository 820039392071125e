// Calls a function with the thread pointer at 0, as a library OS or an emulator may.

asm(R"(
  .text
  .globl call_without_storage
  .type call_without_storage, @function
call_without_storage:
  push %rbx
  rdfsbase %rbx
  xor %eax, %eax
  wrfsbase %rax
  mov %rdi, %rax
  mov %rsi, %rdi
  call *%rax
  wrfsbase %rbx
  pop %rbx
  ret
  .size call_without_storage, . - call_without_storage
)");
