#pragma once

// The assembler macros in which shapes.h is written.
asm(R"(
.macro wall
  .fill 136, 1, 0xf4
  .balign 64, 0xf4
.endm
.macro begin name
  .type \name, @function
\name:
  .cfi_startproc
.endm
.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm
.macro listed name
  .pushsection shape_list, "aw"
  .quad \name
  .popsection
.endm
.macro shape name, alignment=64, offset=0
  listed \name
  wall
  .balign \alignment, 0xf4
  .fill \offset, 1, 0xf4
  begin \name
.endm
.macro padding
  .fill 16, 1, 0xcc
  begin after_padding_\@
  ud2
  end after_padding_\@
.endm
.macro long_increment
  {disp32} lea 1(%rdi), %rax
.endm
.macro short_increment
  mov %rdi, %rax
  inc %rax
.endm
.macro save register
  push \register
  .cfi_adjust_cfa_offset 8
.endm
.macro restore register
  pop \register
  .cfi_adjust_cfa_offset -8
.endm
# Two short instructions, the second of which has a label.
.macro victim name
  shape \name
  xor %eax, %eax
.Linside_\name:
  lea 1(%rdi), %rax
  ret
  end \name
.endm
)");
