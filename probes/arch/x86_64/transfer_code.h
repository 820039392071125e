#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "probes/arch/x86_64/thread_state.h"

namespace utracefs::probes {

/// What a thread needs to finish a transfer that a stop cut short, and to return from the program's
/// own system call as if that had done it all. The thread's stack pointer points to it.
struct TransferFrame {
  RemoteAddress ip;
  RemoteAddress sp;
  SystemCall::Arguments arguments;  ///< The program's, to restore.
  std::uint64_t transferred;
  /// An errno that is returned instead of the count, since a later call would not get it. Or 0.
  std::uint64_t kept_error;
};
static_assert(offsetof(TransferFrame, arguments) == 16 &&
              offsetof(TransferFrame, kept_error) == 72);

/// The agent's code for that. It has unwind information, and makes no call but the transfer.
///
/// A signal ends a transfer that has begun, even with SA_RESTART. So once the thread is in the new
/// call, its tracer moves it to `after_call`, from where the kernel's restart leads to giving up.
struct TransferCode {
  static constexpr const char* kSymbol = "utracefs_finish_transfer";
  /// What it starts with. `after_call` follows them.
  static constexpr std::array<std::uint8_t, 6> kStart{0x0f, 0x05, 0xeb, 0x02, 0xeb, 0x16};

  RemoteAddress start;

  RemoteAddress after_call() const { return start + kStart.size(); }
  RemoteAddress give_up() const { return after_call() - ThreadState::kSystemCallLength; }
};

}  // namespace utracefs::probes

/// Defines that code. It changes no flag, and no register but those that a system call does.
#define UTRACEFS_DEFINE_TRANSFER_CODE()                                          \
  asm(".pushsection .text\n"                                                     \
      ".globl utracefs_finish_transfer\n"                                        \
      ".type utracefs_finish_transfer, @function\n"                              \
      "utracefs_finish_transfer:\n"                                              \
      ".cfi_startproc\n"                                                         \
      ".cfi_escape 0x0f, 3, 0x77, 8, 0x06\n" /* the caller's sp is at 8(%rsp) */ \
      ".cfi_escape 0x10, 16, 2, 0x77, 0\n"   /* and its ip at (%rsp) */          \
      "  syscall\n"                                                              \
      "  jmp 1f\n"                                                               \
      "  jmp 2f\n"                                                               \
      "1:mov %rax, %rcx\n"                                                       \
      "  bswap %rcx\n"                                                           \
      "  movzbl %cl, %ecx\n"                                                     \
      "  jrcxz 3f\n" /* no error */                                              \
      "  mov 72(%rsp), %rcx\n"                                                   \
      "  lea (%rcx,%rax), %rcx\n"                                                \
      "  jrcxz 4f\n"                                                             \
      "2:mov $0, %eax\n"                                                         \
      "3:mov 64(%rsp), %rcx\n"                                                   \
      "  lea (%rcx,%rax), %rax\n"                                                \
      "4:mov 16(%rsp), %rdi\n"                                                   \
      "  mov 24(%rsp), %rsi\n"                                                   \
      "  mov 32(%rsp), %rdx\n"                                                   \
      "  mov 40(%rsp), %r10\n"                                                   \
      "  mov 48(%rsp), %r8\n"                                                    \
      "  mov 56(%rsp), %r9\n"                                                    \
      "  mov (%rsp), %rcx\n"                                                     \
      "  mov 8(%rsp), %rsp\n"                                                    \
      ".cfi_def_cfa %rsp, 0\n"                                                   \
      ".cfi_register %rip, %rcx\n"                                               \
      "  notrack jmp *%rcx\n"                                                    \
      ".cfi_endproc\n"                                                           \
      ".size utracefs_finish_transfer, . - utracefs_finish_transfer\n"           \
      ".popsection")
