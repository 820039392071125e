// Shapes of code around a system call, for analysis. None of it is run.

asm(R"(
.macro function name
  .p2align 6
  .globl \name
  .type \name, @function
\name:
.endm
.macro end name
  .size \name, . - \name
.endm
  .text

function harmless_call
  mov $39, %eax
  syscall
  ret
end harmless_call

function harmless_call_in_a_loop
  mov $202, %r8d
1:
  mov %r8, %rax
  syscall
  test %rax, %rax
  jnz 1b
  ret
end harmless_call_in_a_loop

function bytes_in_an_operand
  mov $0x050f050f, %eax
  ret
end bytes_in_an_operand

function bytes_in_a_table
  ret
  .byte 0x01, 0x0b, 0x0f, 0x05, 0x02, 0x0c
  .byte 0xb8, 0x31, 0x9a, 0x77, 0x4e, 0x35, 0xda, 0xd1, 0xad, 0x20, 0xcd, 0x02, 0xcd, 0x80
  .byte 0xb8, 0x31, 0x9a, 0x77, 0x4e, 0xcd, 0x80
end bytes_in_a_table

function unmapping_call
  mov $4096, %esi
  mov $11, %eax
  syscall
  ret
end unmapping_call

function any_call
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  mov %r8, %r10
  mov %r9, %r8
  mov 8(%rsp), %r9
  syscall
  ret
end any_call

function one_of_two_calls
  mov $39, %eax
  test %edx, %edx
  jz 1f
  mov $11, %eax
1:
  mov $4096, %esi
  syscall
  ret
end one_of_two_calls

function entered_call
  mov $11, %eax
  test %edx, %edx
  jz 1f
  mov $4096, %esi
1:
  syscall
  ret
end entered_call
)");

int main() { return 0; }
