#pragma once

// Functions of every shape that matters to patching. Each `shape` returns its argument plus one,
// starts a cache line, and lies between walls of `hlt`, so that no padding is in reach but its own.
// The places that other code enters have no symbols, which would give them away.

#include "tests/lib/program.h"
#include "tests/programs/shape_macros.h"

asm(R"(
.pushsection .text

shape long_first
  long_increment
  ret
end long_first

shape short_first
  short_increment
  ret
end short_first
  padding

shape pushes_then_long
  save %rbx
  save %r12
  long_increment
  restore %r12
  restore %rbx
  ret
end pushes_then_long

shape push_then_short
  save %rbx
  short_increment
  restore %rbx
  ret
end push_then_short
  padding

shape all_short
  short_increment
  ret
end all_short

shape marked
  endbr64
  long_increment
  ret
end marked

shape across_lines, 64, 62
  long_increment
  ret
end across_lines

shape across_pages, 4096, 4095
  long_increment
  ret
end across_pages

shape live_nops
  mov %rdi, %rax
  .fill 16, 1, 0x90
  inc %rax
  ret
end live_nops

# Functions of one to four bytes, with and without padding.
shape calls_tiny
  lea 1(%rdi), %rax
  call one_byte
  call two_bytes
  call three_bytes
  call four_bytes
  call cramped
  call beside_cramped
  call bare_label
  ret
end calls_tiny
  wall
begin one_byte
  ret
end one_byte
  .fill 4, 1, 0xcc
begin two_bytes
  jmp .Ltiny_return
end two_bytes
  .fill 3, 1, 0xcc
begin three_bytes
  xor %ecx, %ecx
  ret
end three_bytes
  .fill 2, 1, 0xcc
begin four_bytes
  xor %rcx, %rcx
  ret
end four_bytes
  .fill 1, 1, 0xcc
begin tiny_return
.Ltiny_return:
  ret
end tiny_return
  wall
begin cramped
  ret
end cramped
begin beside_cramped
  mov $1, %ecx
  ret
end beside_cramped
  wall
bare_label:
  mov $1, %ecx
  ret
labelled_data:
  mov $1, %ecx
  ret

# Instructions that depend on where they are.
shape loads_relative
  mov .Lone(%rip), %rax
  add %rdi, %rax
  ret
end loads_relative

shape branches_first
  test %edi, %edi
  jz 1f
  long_increment
  ret
1:
  mov $1, %eax
  ret
end branches_first

shape calls_first
  call .Lincrement
  ret
.Lincrement:
  lea 1(%rdi), %rax
  ret
end calls_first

shape calls_through_register
  lea beside_cramped(%rip), %rsi
  call *%rsi
  long_increment
  ret
end calls_through_register

shape counts_down
  lea 1(%rdi), %rcx
  xor %eax, %eax
1:
  inc %rax
  loop 1b
  ret
end counts_down
  padding

shape calls_kernel
  push $39  # getpid
  pop %rax
  syscall
  long_increment
  ret
end calls_kernel

# Ways into the middle of other code.
victim entered_by_nothing
victim entered_by_branch
victim entered_by_table
victim entered_by_pointer
victim entered_by_lea
victim entered_by_cold_part
victim entered_by_constant
victim entered_by_absolute_table

shape branches_in
  jmp .Linside_entered_by_branch
end branches_in

shape switches_in
  lea .Ltable(%rip), %rdx
  mov %edi, %eax
  and $1, %eax
  movslq (%rdx,%rax,4), %rax
  add %rdx, %rax
  jmp *%rax
.Leven:
  long_increment
  ret
end switches_in

shape points_in
  jmp *.Lpointer(%rip)
end points_in

shape takes_address
  lea .Linside_entered_by_lea(%rip), %rax
  jmp *%rax
end takes_address

shape has_cold_part
  {disp32} jmp has_cold_part.cold
end has_cold_part
begin has_cold_part.cold
  jmp .Linside_entered_by_cold_part
end has_cold_part.cold

shape entered_by_exception
  .cfi_lsda 0x1b, .Lcall_sites
  xor %eax, %eax
.Llanding_pad:
  lea 1(%rdi), %rax
  ret
end entered_by_exception

shape loops_after_push
  save %rbx
1:
  long_increment
  test %rax, %rax
  js 1b
  restore %rbx
  ret
end loops_after_push

shape computes_jump
  lea .Lbase(%rip), %rax
  add $.Lcomputed - .Lbase, %rax
  jz .Lbase
  jmp *%rax
.Lbase:
  xor %eax, %eax
.Lcomputed:
  lea 1(%rdi), %rax
  ret
end computes_jump

# Bytes that must stay as they are.
shape holds_data
  {disp32} jmp 1f
  mov $1, %eax
  .byte 0x48, 0xb8
1:
  long_increment
  ret
end holds_data

shape reads_nops
  mov %rdi, %rax
  sub 1f(%rip), %rax
  movabs $0x9090909090909091, %rcx
  add %rcx, %rax
  ret
end reads_nops
1:
  .fill 8, 1, 0x90
  .type data_in_text, @object
data_in_text:
  mov $1, %eax
  ret
  .size data_in_text, . - data_in_text

shape relocated_text
  movabs $.Lone, %rax
  mov (%rax), %rax
  add %rdi, %rax
  ret
end relocated_text

shape restartable
  mov $0, %eax
.Lsequence:
  long_increment
.Lcommitted:
  {disp32} jmp 1f
  .byte 0x0f, 0xb9, 0x3d
  .long 0x53053053
.Labort:
  jmp .Lsequence
1:
  ret
end restartable

# Functions that need their true return address, and one that only seems to.
shape reads_return_address
  save %rbx
  mov 8(%rsp), %rcx
  long_increment
  restore %rbx
  ret
end reads_return_address

shape reads_it_by_frame_pointer
  save %rbp
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov 8(%rbp), %rcx
  long_increment
  pop %rbp
  .cfi_def_cfa %rsp, 8
  ret
end reads_it_by_frame_pointer

shape pops_return_address
  long_increment
  pop %rcx
  jmp *%rcx
end pops_return_address

shape switches_stack
  long_increment
  mov %rsp, -8(%rsp)
  mov -8(%rsp), %rcx
  mov %rcx, %rsp
  ret
end switches_stack

shape restores_stack
  long_increment
  mov %rsp, %rcx
  mov %rcx, %rsp
  ret
end restores_stack

shape tail_calls_reader
  {disp32} jmp reads_return_address
end tail_calls_reader

shape tail_calls_tail_caller
  {disp32} jmp tail_calls_reader
end tail_calls_tail_caller
  wall
begin tail_calls_dlsym
  jmp dlsym@PLT
end tail_calls_dlsym
begin tail_calls_dlopen_by_got
  jmp *dlopen@GOTPCREL(%rip)
end tail_calls_dlopen_by_got
begin starts_in_a_frame
  .cfi_def_cfa_offset 32
  long_increment
  ud2
end starts_in_a_frame
  wall

.section .rodata
  .balign 8
.Lone:
  .quad 1
.Ltable:
  .long .Leven - .Ltable, .Linside_entered_by_table - .Ltable, 0x7fffffff
.Lcall_sites:
  .byte 0xff, 0xff, 1, 4
  .uleb128 0, 2, .Llanding_pad - entered_by_exception, 0

.data
  .balign 32
  .quad 0, .Lsequence, .Lcommitted - .Lsequence, .Labort  # struct rseq_cs
.Lpointer:
  .quad .Linside_entered_by_pointer
.popsection
)"
#ifndef __PIC__
    R"(
.pushsection .text
shape jumps_to_constant
  mov $.Linside_entered_by_constant, %eax
  jmp *%rax
end jumps_to_constant

shape switches_absolutely
  xor %eax, %eax
  jmp *.Labsolute_table(,%rax,8)
end switches_absolutely
  wall
.section .rodata
  .balign 8
.Labsolute_table:
  .quad .Linside_entered_by_absolute_table
.popsection
)"
#endif
);

using Shape = long (*)(long);
extern "C" const Shape __start_shape_list[];
extern "C" const Shape __stop_shape_list[];

/// What a compiler makes of a switch, an exception and an unlikely path.
PROBED inline long compiled(long number) {
  long result = 0;
  try {
    switch (number % 8) {
      case 0:
        result = program::opaque(number);
        [[fallthrough]];
      case 1:
        result = program::opaque(result | number) + 1;
        break;
      case 2:
        result = program::opaque(number + 3) - 2;
        break;
      case 3:
        throw number + 1;
      case 4:
        result = program::opaque(number * 2) / 2 + 1;
        break;
      case 5:
        result = -program::opaque(~number);
        break;
      default:
        result = program::opaque(number - 7) + 8;
    }
  } catch (long thrown) {
    result = thrown;
  }
  return result;
}

/// On "call N", calls every shape for 0 to N - 1.
inline void serve_shapes() {
  program::serve([](std::string_view /*word*/, long count) {
    for (long number = 0; number < count; ++number) {
      for (const Shape* shape = __start_shape_list; shape != __stop_shape_list; ++shape) {
        CHECK((*shape)(number) == number + 1);
      }
      CHECK(compiled(number) == number + 1);
    }
    return count;
  });
}
