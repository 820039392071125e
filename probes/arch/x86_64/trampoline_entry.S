// The agent's side of trampolines (see trampoline.h), and its return stubs.

// A HitFrame.
#define SLOT(number) (8 + 8 * (number))
#define FLAGS SLOT(17)
#define FRAME (FLAGS + 8)
#define RED_ZONE 128
#define QUICK 1      // Control::kQuick
#define NOT_QUICK 2  // Outcome::kNotQuick
#define STUB_COUNT 131072

// Builds a HitFrame below the stack pointer, with the registers that a call may change but for cx.
.macro save_registers
  pushfq
  .cfi_adjust_cfa_offset 8
  lea -FLAGS(%rsp), %rsp
  .cfi_adjust_cfa_offset FLAGS
  mov %rax, SLOT(0)(%rsp)
  mov %rdx, SLOT(1)(%rsp)
  mov %rsi, SLOT(4)(%rsp)
  mov %rdi, SLOT(5)(%rsp)
  .irp n, 8, 9, 10, 11
  mov %r\n, SLOT(\n)(%rsp)
  .endr
.endm

// The same at an entry, and it loads a handler's further arguments. The frame's r12 keeps the first.
.macro save_hit_registers
  save_registers
  mov FRAME + 8(%rsp), %rax
  mov %rax, SLOT(2)(%rsp)
  lea FRAME + 16 + RED_ZONE(%rsp), %rax
  mov %rax, SLOT(7)(%rsp)
  mov %ecx, %esi
  mov %rsi, SLOT(12)(%rsp)
  mov FRAME(%rsp), %rdx
.endm

// Calls a quick handler, which uses no string instruction, with the frame and rsi and rdx.
.macro call_quick name
  mov %rsp, %rdi
  call \name
  cmp $NOT_QUICK, %eax
.endm

// Completes the frame and calls a full handler with the same rsi. Compiled code needs the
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

// Undoes save_registers. popf would take longer than all the rest.
.macro restore_registers
  movzbl FLAGS + 1(%rsp), %eax
  and $8, %eax
  add $0x78, %al  // overflows if the overflow flag was set
  mov FLAGS(%rsp), %ah
  sahf
  mov SLOT(0)(%rsp), %rax
  mov SLOT(1)(%rsp), %rdx
  mov SLOT(4)(%rsp), %rsi
  mov SLOT(5)(%rsp), %rdi
  .irp n, 8, 9, 10, 11
  mov SLOT(\n)(%rsp), %r\n
  .endr
  lea FRAME(%rsp), %rsp
  .cfi_adjust_cfa_offset -FRAME
.endm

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
  save_hit_registers
  mov utracefs_active_sites(%rip), %rax
  cmpb $QUICK, (%rax, %rsi)
  jne .Lfull_hit
  call_quick utracefs_on_quick_hit
  je .Lfull_hit
.Lhit_done:
  mov %eax, %ecx
  restore_registers
  ret

function utracefs_hook_entry
  save_hit_registers
.Lfull_hit:
  mov FRAME(%rsp), %rdx
  call_full utracefs_on_hit
  jmp .Lhit_done
  .cfi_endproc
  .size utracefs_entry, utracefs_hook_entry - utracefs_entry
  .size utracefs_hook_entry, . - utracefs_hook_entry

// Jumped to with a stub's number where the probed call's return address was.
  .p2align 6
function utracefs_return_entry
  .cfi_startproc
  .cfi_undefined rip
  save_registers
  mov %rcx, SLOT(2)(%rsp)
  lea FRAME + 8(%rsp), %rax
  mov %rax, SLOT(7)(%rsp)
  mov FRAME(%rsp), %rsi
  shl $5, %rsi
  lea utracefs_stub_records(%rip), %rax
  add %rax, %rsi
  mov 16(%rsi), %rax
  mov %rax, FRAME(%rsp)
  .cfi_offset rip, -8
  mov %rsi, SLOT(12)(%rsp)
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
