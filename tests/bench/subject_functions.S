// Functions whose first instruction is known, since a kernel uprobe's cost depends on it.

.macro function name
  .p2align 4
  .globl \name
  .type \name, @function
\name:
.endm

// The kernel emulates a push.
.macro pushing name
function \name
  push %rbp
  mov %rsp, %rbp
  lea (%rdi, %rsi), %rax
  pop %rbp
  ret
  .size \name, . - \name
.endm

  .text
pushing pushes

// It has to single-step this.
function steps
  lea 0x100(%rdi, %rsi), %rax
  ret
  .size steps, . - steps

.macro numbered number
pushing many_\number
.endm
  .altmacro
  .set number, 0
  .rept 25600
  numbered %number
  .set number, number + 1
  .endr

  .section .note.GNU-stack, "", @progbits
