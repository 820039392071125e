// Keeps known values in its registers, flags, red zone, errno, signal mask and alternate stack,
// and checks them until SIGTERM. Then it prints how many SIGRTMIN it got.

#include <csignal>

#include "tests/lib/program.h"

/// Returns 1 if every value was still there after some thousand rounds.
extern "C" int hold_values(int has_avx);
asm(R"(
  .text
hold_values:
  .irp r, rbx, rbp, r12, r13, r14, r15
  push %\r
  .endr
  mov %edi, -8(%rsp)
  movq $0x5a5a5a, -128(%rsp)
  movl $200000, -16(%rsp)
  fldpi
  .irp n, 0, 1, 7, 15
  pcmpeqd %xmm\n, %xmm\n
  .endr
  test %edi, %edi
  jz 1f
  vinsertf128 $1, %xmm0, %ymm1, %ymm1
1:
  .set value, 100
  .irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
  mov $value, %\r
  .set value, value + 1
  .endr
  std
  stc
2:decl -16(%rsp)
  jnz 2b
  jnc 4f
  .set value, 100
  .irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
  cmp $value, %\r
  jne 4f
  .set value, value + 1
  .endr
  cmpq $0x5a5a5a, -128(%rsp)
  jne 4f
  cmpl $0, -8(%rsp)
  je 3f
  vextractf128 $1, %ymm1, %xmm1
  vzeroupper
3:
  .irp n, 0, 1, 7, 15
  pmovmskb %xmm\n, %eax
  cmp $0xffff, %eax
  jne 4f
  .endr
  fldpi
  fcomip
  jp 4f
  jne 4f
  pushf
  pop %rax
  shr $10, %eax
  and $1, %eax
  jmp 5f
4:xor %eax, %eax
5:cld
  fstp %st
  .irp r, r15, r14, r13, r12, rbp, rbx
  pop %\r
  .endr
  ret
)");

namespace {

volatile sig_atomic_t ending = 0;
volatile sig_atomic_t counted = 0;
char alternate_stack[1 << 16];

void check_signal_state() {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, nullptr, &mask);
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  CHECK(sigismember(&mask, SIGUSR2) == 1 && sigismember(&mask, SIGUSR1) == 0);
  CHECK(stack.ss_sp == alternate_stack && stack.ss_flags == 0);
}

}  // namespace

int main() {
  std::signal(SIGTERM, [](int) { ending = 1; });
  std::signal(SIGRTMIN, [](int) { counted = counted + 1; });
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  const stack_t stack{alternate_stack, 0, sizeof alternate_stack};
  sigaltstack(&stack, nullptr);

  dprintf(STDOUT_FILENO, "ready\n");
  errno = EDOM;
  while (ending == 0) {
    CHECK(hold_values(__builtin_cpu_supports("avx")) == 1);
    CHECK(errno == EDOM);
    check_signal_state();
  }
  dprintf(STDOUT_FILENO, "%d\n", counted);
}
