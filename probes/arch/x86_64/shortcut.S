// The commonest hits, done with five registers saved. Part of trampoline_entry.S.
//
// Each macro does what the C++ that it names does, with the same guards in the same order. Where
// anything is out of the ordinary, it has changed nothing, and jumps to `otherwise`. They keep:
//
//   rdx  the offset of the Thread from the thread pointer
//   rsi  its ThreadSlot
//   rdi  the Control, and then the hit's place in the ring or its step in the sieve
//   r8   the ProbeRecord

// Section, with IfReady. No thread pointer is followed until the gate says that all are sound.
.macro enter_section otherwise, once_entered
  mov GATE(%rip), %rax
  test %rax, %rax
  jns \otherwise
  mov utracefs_this_thread@gottpoff(%rip), %rdx
  cmp %fs:THREAD_READY(%rdx), %rax
  jne \otherwise
  mov %fs:THREAD_SLOT(%rdx), %rsi
  // Neither inside a section, nor in a signal handler that came just before or after one.
  mov SLOT_SEQUENCE(%rsi), %edi
  and $1, %edi
  or %fs:THREAD_FRAME(%rdx), %rdi
  jnz \otherwise
  movq $SECTION_MARKER, (%rsp)
  mov %rsp, %fs:THREAD_FRAME(%rdx)
  addq $1, SLOT_SEQUENCE(%rsi)
  cmp GATE(%rip), %eax
  jne \once_entered
  mov PROCESS + PROCESS_CONTROL(%rip), %rdi
.endm

.macro leave_section
  addq $1, SLOT_SEQUENCE(%rsi)
  movq $0, %fs:THREAD_FRAME(%rdx)
.endm

// From its offset in r8. The record is shared, and may have changed before this target's table.
.macro find_record mode, name
  add %rdi, %r8
  cmpb $\mode, RECORD_MODE(%r8)
  jne .Lnot_plain_\name
.Lplain_\name:
.endm

// The rare half of the find_record of that name. While nothing is added up, a summed record is as
// good as a plain one, but it reads the stack pointer too.
.macro admit_summed_record mode, name, stack, otherwise
.Lnot_plain_\name:
  cmpb $\mode | MODE_SUMMED, RECORD_MODE(%r8)
  jne \otherwise
  mov PROCESS + PROCESS_DATA(%rip), %rax
  cmpl $0, DATA_SUMS_ARE_ON(%rax)
  jne \otherwise
  lea \stack(%rsp), %rax
  mov %rax, SLOT(7)(%rsp)
  jmp .Lplain_\name
.endm

// find_stub, in its first bucket, and HitFrame::set_stub. A tail call is left to the C++.
.macro choose_stub otherwise
  mov FRAME(%rsp), %rcx
  add $BODY_OFFSET, %rcx
  mov %rcx, %rax
  shl $17, %rax
  xor CALLER(%rsp), %rax
  imul .Lscatter(%rip), %rax
  shr $STUB_HASH_SHIFT, %rax
  lea STUB_BUCKETS(%rip), %rdi
  mov (%rdi, %rax, 4), %eax
  sub $1, %eax
  jb \otherwise
  shl $4, %eax
  lea utracefs_stub_records(%rip), %rdi
  lea (%rdi, %rax, 2), %rdi
  cmp STUB_BODY(%rdi), %rcx
  jne \otherwise
  mov CALLER(%rsp), %rcx
  cmp STUB_RETURN_ADDRESS(%rdi), %rcx
  jne \otherwise
  cmp STUB_CALLER(%rdi), %rcx
  jne \otherwise
  cmpw $0, STUB_PARTIAL(%rdi)
  jne \otherwise
  lea utracefs_return_stubs(%rip), %rcx
  add %rcx, %rax
  mov %rax, CALLER - 8(%rsp)
  mov PROCESS + PROCESS_CONTROL(%rip), %rdi
.endm

// record_quickly, once the sieve has let the hit through. A return's stub is in the frame's r12.
.macro record_hit at_return, flags, otherwise
  .set .Llead, HEADER_SIZE + 8 * \at_return
  mov SLOT_CURSOR(%rsi), %edi
  and PROCESS + PROCESS_CHUNK_MASK(%rip), %edi
  movzwl RECORD_FIXED_SIZE(%r8), %ecx
  movzwl %di, %eax
  add %ecx, %eax
  cmp $CHUNK_SIZE - 2 * HEADER_SIZE - .Llead, %eax
  ja \otherwise
  mov %fs:THREAD_CPU(%rdx), %rax
  mov (%rax), %eax
  test %eax, %eax
  js \otherwise
  lea .Llead + 7(%rdi, %rcx), %edx
  and $-8, %edx
  mov %edx, SLOT(13)(%rsp)  // the cursor to come
  add PROCESS + PROCESS_CHUNKS(%rip), %rdi
  prefetchw 512(%rdi)
  shl $16, %eax
  lea .Llead + (\flags << 16)(%rax, %rcx), %eax
  mov %eax, HEADER_LENGTH(%rdi)  // and HEADER_CPU
  mov RECORD_BINDING(%r8), %eax
  mov %eax, HEADER_BINDING(%rdi)
  .if \at_return
  mov SLOT(12)(%rsp), %rax
  mov STUB_CALLER(%rax), %rax
  mov %rax, HEADER_SIZE(%rdi)
  .endif
  movzbl RECORD_OP_COUNT(%r8), %ecx
  .irp n, 0, 1, 2, 3, 4, 5
  cmp $\n, %ecx
  je 1f
  movzbl RECORD_SIZE + \n * OP_SIZE + OP_INDEX(%r8), %eax
  movzwl RECORD_SIZE + \n * OP_SIZE + OP_AT(%r8), %edx
  mov SLOT(0)(%rsp, %rax, 8), %rax
  mov %rax, .Llead(%rdi, %rdx)
  .endr
  mov utracefs_this_thread@gottpoff(%rip), %rdx
  cmp $6, %ecx
  jne \otherwise
1:
  rdtsc
  mov %eax, HEADER_TIME(%rdi)
  mov %edx, HEADER_TIME + 4(%rdi)
  mov SLOT(13)(%rsp), %eax
  mov %eax, SLOT_CURSOR(%rsi)
  mov %eax, SLOT_HEAD(%rsi)
  mov utracefs_this_thread@gottpoff(%rip), %rdx
.endm

// SieveStep::value_of the step's register.
.macro step_value
  movzwl STEP_AT(%rdi), %eax
  mov SLOT(0)(%rsp, %rax, 8), %rax
  and STEP_MASK(%rdi), %rax
  xor STEP_SIGN(%rdi), %rax
  sub STEP_BIAS(%rdi), %rax
.endm

// Of rax, as a kLog2 step takes it.
.macro take_log2
  sub $1, %rax
  adc $0, %rax  // 0 and 1 both give 0
  jz .Lzero\@
  bsr %rax, %rax
  inc %eax
.Lzero\@:
.endm

// Undoes save_first_registers, and returns.
.macro finish at_return, outcome
  .cfi_remember_state
  leave_section
  .if \at_return
  mov SLOT(2)(%rsp), %rcx
  .else
  mov $\outcome, %ecx
  .endif
  restore_first_registers
  ret
  .cfi_restore_state
.endm

// Loads rdi with the cell in bucket ecx.
.macro load_cell if_none
  mov %fs:THREAD_BUCKETS(%rdx), %rdi
  test %rdi, %rdi
  jz \if_none
  mov (%rdi, %rcx, 4), %edi
  and PROCESS + PROCESS_CHUNK_MASK(%rip), %edi
  jz \if_none
  add PROCESS + PROCESS_CHUNKS(%rip), %rdi
.endm

// Adds the hit to the cell of the kCount step, and finishes. Its key is in rax, if it has one.
.macro count_hit has_key, at_return, outcome, otherwise
  mov STEP_OPERAND(%rdi), %r8
  mov %r8d, %ecx
  shr $TALLY_TAG_SHIFT, %ecx
  .if \has_key
  mov %rax, %rdi
  imul .Lscatter(%rip), %rdi
  shr $TALLY_HASH_SHIFT, %rdi
  add %edi, %ecx
  .endif
  and %fs:THREAD_BUCKET_MASK(%rdx), %ecx
1:
  load_cell \otherwise
  cmp CELL_TAG(%rdi), %r8
  jne 2f
  .if \has_key
  cmp CELL_KEY(%rdi), %rax
  jne 2f
  .endif
  addq $1, CELL_HITS(%rdi)
  finish \at_return, \outcome
2:
  inc %ecx
  cmp %fs:THREAD_BUCKET_MASK(%rdx), %ecx
  jbe 1b
  jmp \otherwise
.endm

.macro next_step
  add $STEP_SIZE, %rdi
  movzwl (%rdi), %ecx
.endm

// The same from the step in rdi and ecx on, for up to three keys and then any sums. It counts the
// keys in rsi, and keeps them and the first sum's step in slots that no shortcut has filled.
.macro sum_hit at_return, outcome, otherwise
  xor %esi, %esi
  xor %r8d, %r8d
.Lkey\@:
  lea -STEP_KEY(%rcx), %eax
  cmp $STEP_LOG2 - STEP_KEY, %eax
  ja .Lafter_keys\@
  cmp $3, %esi
  je .Lgive_up\@
  step_value
  cmp $STEP_KEY, %ecx
  je .Lscaled\@
  take_log2
.Lscaled\@:
  mov %rax, SLOT(13)(%rsp, %rsi, 8)
  inc %esi
  xor %rax, %r8
  imul .Lscatter(%rip), %r8
  next_step
  jmp .Lkey\@
.Lafter_keys\@:
  mov %rdi, SLOT(16)(%rsp)
.Lpass_sum\@:
  cmp $STEP_SUM, %ecx
  jne .Lafter_sums\@
  next_step
  jmp .Lpass_sum\@
.Lafter_sums\@:
  cmp $STEP_COUNT, %ecx
  jne .Lgive_up\@
  shr $TALLY_HASH_SHIFT, %r8
  mov STEP_OPERAND(%rdi), %ecx
  shr $TALLY_TAG_SHIFT, %ecx
  add %r8d, %ecx
  and %fs:THREAD_BUCKET_MASK(%rdx), %ecx
  mov STEP_OPERAND(%rdi), %r8
.Lbucket\@:
  load_cell .Lgive_up\@
  cmp CELL_TAG(%rdi), %r8
  jne .Lother_cell\@
  .irp n, 0, 1, 2
  cmp $\n, %esi
  je .Lfound\@
  mov SLOT(13 + \n)(%rsp), %rax
  cmp CELL_KEY + 8 * \n(%rdi), %rax
  jne .Lother_cell\@
  .endr
.Lfound\@:
  addq $1, CELL_HITS(%rdi)
  lea CELL_KEY(%rdi, %rsi, 8), %r8
  mov SLOT(16)(%rsp), %rdi
.Lsum\@:
  cmpw $STEP_SUM, (%rdi)
  jne .Lsummed\@
  step_value
  add %rax, (%r8)
  add $8, %r8
  add $STEP_SIZE, %rdi
  jmp .Lsum\@
.Lsummed\@:
  mov %fs:THREAD_SLOT(%rdx), %rsi
  finish \at_return, \outcome
.Lother_cell\@:
  inc %ecx
  cmp %fs:THREAD_BUCKET_MASK(%rdx), %ecx
  jbe .Lbucket\@
.Lgive_up\@:
  mov %fs:THREAD_SLOT(%rdx), %rsi
  jmp \otherwise
.endm

// Takes the hit, and finishes. Of a sieve, it runs tests of registers, and one part whose keys and
// sums are registers, as sift() does.
.macro take_hit at_return, flags, outcome, otherwise
  mov RECORD_SIEVE(%r8), %ecx
  test %ecx, %ecx
  jnz .Lsift\@
  save_further_arguments \at_return
.Lrecord\@:
  record_hit \at_return, \flags, \otherwise
  cmpl $RECORD_LIVE, RECORD_MAGIC(%r8)
  jne .Lstale\@
.Lrecorded\@:
  finish \at_return, \outcome
.Lstale\@:  // check_still_live
  mov PROCESS + PROCESS_DATA(%rip), %rax
  lock incq DATA_STALE_READS(%rax)
  jmp .Lrecorded\@

  .p2align 6
.Lsift\@:
  cmpl $RECORD_LIVE, RECORD_MAGIC(%r8)
  jne .Lstale\@
  add %rcx, %rdi
  movzwl (%rdi), %ecx
  cmp $STEP_COUNT, %ecx
  jne .Lread_values\@
  count_hit 0, \at_return, \outcome, \otherwise

  .p2align 6
.Lread_values\@:
  save_further_arguments \at_return
  cmp $STEP_TEST, %ecx
  jne .Lother_step\@
.Ltest\@:
  step_value
  cmp STEP_OPERAND(%rdi), %rax
  jbe .Lholds\@
  movzwl STEP_SKIP(%rdi), %eax
.Lskip\@:
  add %rax, %rdi
  movzwl (%rdi), %ecx
  cmp $STEP_COUNT, %ecx
  jne .Lno_count\@
  count_hit 0, \at_return, \outcome, \otherwise
.Lholds\@:
  movzwl STEP_SKIP + 2(%rdi), %eax
  jmp .Lskip\@
.Lno_count\@:
  cmp $STEP_TEST, %ecx
  je .Ltest\@
.Lother_step\@:
  cmp $STEP_RECORD, %ecx
  je .Lrecord\@
  cmp $STEP_LOG2, %ecx
  ja .Lseveral\@
  cmpw $STEP_COUNT, STEP_SIZE(%rdi)
  jne .Lseveral\@
  step_value
  add $STEP_SIZE, %rdi
  cmp $STEP_KEY, %ecx
  je .Lkeyed\@
  take_log2
.Lkeyed\@:
  count_hit 1, \at_return, \outcome, \otherwise
.Lseveral\@:
  sum_hit \at_return, \outcome, \otherwise
.endm
