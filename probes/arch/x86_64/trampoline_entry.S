// The agent's side of trampolines (see trampoline.h), and its return stubs.

#include "probes/abi/offsets.h"

// A HitFrame.
#define SLOT(number) (8 + 8 * (number))
#define FLAGS SLOT(17)
#define FRAME (FLAGS + 8)
#define RED_ZONE 128
// At an entry: where the probed instruction has its stack pointer.
#define CALLER (FRAME + 16 + RED_ZONE)

// Builds a HitFrame below the stack pointer, with the registers that a shortcut changes but for cx.
.macro save_first_registers
  pushfq
  .cfi_adjust_cfa_offset 8
  lea -FLAGS(%rsp), %rsp
  .cfi_adjust_cfa_offset FLAGS
  mov %rax, SLOT(0)(%rsp)
  mov %rdx, SLOT(1)(%rsp)
  mov %rsi, SLOT(4)(%rsp)
  mov %rdi, SLOT(5)(%rsp)
  mov %r8, SLOT(8)(%rsp)
.endm

// Adds the rest of HitFrame::is_saved_first. At a return, cx is there already.
.macro save_further_arguments at_return=0
  .if !\at_return
  mov FRAME + 8(%rsp), %rax
  mov %rax, SLOT(2)(%rsp)
  .endif
  mov %r9, SLOT(9)(%rsp)
.endm

// Adds the other registers that a call may change, and the stack pointer.
.macro save_last_registers stack
  mov %r10, SLOT(10)(%rsp)
  mov %r11, SLOT(11)(%rsp)
  lea \stack(%rsp), %rax
  mov %rax, SLOT(7)(%rsp)
.endm

// Calls a quick handler, which uses no string instruction, with the frame, its r12, and rdx.
.macro call_quick name
  mov SLOT(12)(%rsp), %rsi
  mov %rsp, %rdi
  call \name
  cmp $OUTCOME_NOT_QUICK, %eax
.endm

// Completes the frame and calls a full handler with the same arguments. Compiled code needs the
// direction flag clear, though not an aligned stack: it uses no vectors.
.macro call_full name
  mov SLOT(12)(%rsp), %rsi
  mov %rbx, SLOT(3)(%rsp)
  mov %rbp, SLOT(6)(%rsp)
  .irp n, 12, 13, 14, 15
  mov %r\n, SLOT(\n)(%rsp)
  .endr
  mov %rsp, %rdi
  testb $4, FLAGS + 1(%rsp)
  jz 1f
  cld
  call \name
  std
  jmp 2f
1:
  call \name
2:
.endm

// popf would take longer than all the rest.
.macro restore_first_registers
  movzbl FLAGS + 1(%rsp), %eax
  and $8, %eax
  add $0x78, %al  // overflows if the overflow flag was set
  mov FLAGS(%rsp), %ah
  sahf
  mov SLOT(0)(%rsp), %rax
  mov SLOT(1)(%rsp), %rdx
  mov SLOT(4)(%rsp), %rsi
  mov SLOT(5)(%rsp), %rdi
  mov SLOT(8)(%rsp), %r8
  lea FRAME(%rsp), %rsp
  .cfi_adjust_cfa_offset -FRAME
.endm

.macro restore_registers
  .irp n, 9, 10, 11
  mov SLOT(\n)(%rsp), %r\n
  .endr
  restore_first_registers
.endm

#include "probes/arch/x86_64/shortcut.S"

.macro function name
  .globl \name
  .hidden \name
  .type \name, @function
\name:
.endm

  .text

// Called with the site's index in ecx, and the real rcx and the red zone above the return address.
// Changes only rcx: to 0, or to 1 if the call is to go through a stub.
  .p2align 6
  .cfi_startproc
  // To an unwinder, the caller is the probed instruction, as if a signal had come there. Its
  // address is 47 bytes before the trampoline's return address.
  .cfi_signal_frame
  .cfi_def_cfa_offset 16 + RED_ZONE
  // val_expression rip: const2u 144, minus, deref, const1u 47, minus, deref
  .cfi_escape 0x16, 16, 9, 0x0a, 16 + RED_ZONE, 0, 0x1c, 0x06, 0x08, 47, 0x1c, 0x06
function utracefs_entry
  .cfi_remember_state
  save_first_registers
  mov %rcx, SLOT(12)(%rsp)
  mov utracefs_active_sites(%rip), %rax
  cmpb $HANDLER_QUICK, (%rax, %rcx)
  jne .Lsave_for_full_hit
  enter_section .Lquick_hit, .Lleave_hit
  mov CONTROL_QUICK(%rdi, %rcx, 8), %rax
  mov %eax, %r8d
  shr $32, %rax
  jnz .Lfollow
  test %r8d, %r8d
  jz .Lleave_hit
  find_record MODE_ENTRY, entry
  take_hit 0, 0, OUTCOME_GO_ON, .Lleave_hit

  .p2align 4
.Lfollow:
  test %r8d, %r8d
  jz .Lonly_follow
  find_record MODE_ENTRY, followed
  choose_stub .Lleave_hit
  take_hit 0, HEADER_FOLLOWED, OUTCOME_THROUGH_STUB, .Lleave_hit
.Lonly_follow:
  choose_stub .Lleave_hit
  finish 0, OUTCOME_THROUGH_STUB
  admit_summed_record MODE_ENTRY, entry, CALLER, .Lleave_hit
  admit_summed_record MODE_ENTRY, followed, CALLER, .Lleave_hit

.Lleave_hit:
  leave_section
.Lquick_hit:
  save_further_arguments
  save_last_registers CALLER
  mov FRAME(%rsp), %rdx
  call_quick utracefs_on_quick_hit
  je .Lfull_hit
  mov %eax, %ecx
  restore_registers
  ret

  .cfi_restore_state
function utracefs_hook_entry
  save_first_registers
  mov %rcx, SLOT(12)(%rsp)
.Lsave_for_full_hit:
  save_further_arguments
  save_last_registers CALLER
.Lfull_hit:
  mov FRAME(%rsp), %rdx
  call_full utracefs_on_hit
  mov %eax, %ecx
  restore_registers
  ret
  .cfi_endproc
  .size utracefs_entry, utracefs_hook_entry - utracefs_entry
  .size utracefs_hook_entry, . - utracefs_hook_entry

// Jumped to with a stub's number where the probed call's return address was.
  .p2align 6
function utracefs_return_entry
  .cfi_startproc
  .cfi_undefined rip
  save_first_registers
  mov %rcx, SLOT(2)(%rsp)
  mov FRAME(%rsp), %rcx
  shl $5, %rcx
  lea utracefs_stub_records(%rip), %rax
  add %rax, %rcx
  mov STUB_RETURN_ADDRESS(%rcx), %rax
  mov %rax, FRAME(%rsp)
  .cfi_offset rip, -8
  mov %rcx, SLOT(12)(%rsp)
  enter_section .Lquick_return, .Lleave_return
  mov STUB_SITE(%rcx), %ecx
  mov CONTROL_QUICK + 4(%rdi, %rcx, 8), %r8d
  test %r8d, %r8d
  jz .Lleave_return
  cmpl $0, SLOT_CALLS(%rsi)
  jne .Lleave_return
  find_record MODE_RETURN, return
  take_hit 1, 0, OUTCOME_GO_ON, .Lleave_return
  admit_summed_record MODE_RETURN, return, (FRAME + 8), .Lleave_return

.Lleave_return:
  leave_section
.Lquick_return:
  save_further_arguments 1
  save_last_registers (FRAME + 8)
  call_quick utracefs_on_quick_return
  je .Lfull_return
.Lreturn_done:
  .cfi_remember_state
  mov SLOT(2)(%rsp), %rcx
  restore_registers
  ret
.Lfull_return:
  .cfi_restore_state
  call_full utracefs_on_return
  jmp .Lreturn_done
  .cfi_endproc
  .size utracefs_return_entry, . - utracefs_return_entry

  .section .rodata
  .p2align 3
.Lscatter:
  .quad HASH_SCATTER

// Each stub takes the place of the probed function's caller, and calls its body. One frame
// description covers them all. It claims 8 bytes of stack, since libgcc tells frames apart by
// their addresses, and so needs its own rule for the stack pointer.
  .section .stubs, "ax", @progbits
  .p2align 12
  .cfi_startproc
  // def_cfa_expression: rsp + 8 + 8 * (rip % 16 >= 11)
  .cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
  // val_expression rsp: lit8, minus
  .cfi_escape 0x16, 7, 2, 0x38, 0x1c
  // val_expression rip: the record's `caller`, found through the operand of the stub's call:
  // breg16 0, const1s -16, and, dup, plus_uconst 2, deref_size 4, plus, plus_uconst 6 + 8, deref
  .cfi_escape 0x16, 16, 14, 0x80, 0, 0x09, 0xf0, 0x1a, 0x12, 0x23, 2, 0x94, 4, 0x22, 0x23, 14, 0x06
function utracefs_return_stubs
  .set number, 0
  .rept STUB_COUNT
  call *utracefs_stub_records + 32 * number(%rip)
  .byte 0x68  // push
  .long number
  .byte 0xe9  // jmp
  .long utracefs_return_entry - . - 4
  .set number, number + 1
  .endr
  .cfi_endproc
  .size utracefs_return_stubs, . - utracefs_return_stubs

  .bss
  .p2align 6
  .globl utracefs_stub_records
  .hidden utracefs_stub_records
utracefs_stub_records:
  .zero 32 * STUB_COUNT

  .section .note.GNU-stack, "", @progbits
