#pragma once

#include <atomic>
#include <cstdint>

/// Loads that begin only if a word still has its value, and do not go on once they are interrupted.
///
/// Each is a restartable sequence: the kernel abandons it at a signal, a preemption or a
/// membarrier. So whoever has changed the word need only wait for loads that are running right now.
namespace utracefs::machine {

/// glibc registers each thread with this, and the kernel looks for it before an abort handler.
inline constexpr std::uint32_t kRseqSignature = 0x53053053;

struct LoadGuard {
  volatile std::uint64_t* sequence;  ///< `rseq_cs` in the thread's `struct rseq`.
  const std::atomic<std::uint64_t>* word;
  std::uint64_t value;
};

// The body may jump to 2 to succeed early. It may use `scratch`.
// clang-format off
#define UTRACEFS_GUARDED(body)                \
  ".pushsection .data.sequences, \"aw\"\n"    \
  ".balign 32\n"                              \
  "9: .long 0, 0\n"                           \
  ".quad 1f, 2f - 1f, 8f\n"                   \
  ".popsection\n"                             \
  "lea 9b(%%rip), %[scratch]\n"               \
  "mov %[scratch], (%[sequence])\n"           \
  "1: cmp %[value], %[word]\n"                \
  "jne 8f\n"                                  \
  body                                        \
  "2: xor %k[scratch], %k[scratch]\n"         \
  "jmp 7f\n"                                  \
  ".byte 0x0f, 0xb9, 0x3d\n" /* ud1 */        \
  ".long %c[signature]\n"                     \
  "8: or $-1, %[scratch]\n"                   \
  "7:\n"
#define UTRACEFS_GUARD_INPUTS(guard)                                  \
  [sequence] "r"((guard).sequence), [word] "m"(*(guard).word),         \
  [value] "r"((guard).value), [signature] "i"(kRseqSignature)

/// These return false if the word has changed or the kernel has stepped in. What they have written
/// by then means nothing.
[[gnu::always_inline]] inline bool guarded_load(const LoadGuard& guard, std::uint64_t from,
                                                std::uint64_t& to) {
  std::uint64_t scratch = 0;
  bool is_done = false;
  asm volatile(UTRACEFS_GUARDED("mov (%[from]), %[to]\n")
               : [scratch] "=&r"(scratch), "=@ccz"(is_done), [to] "=&r"(to)
               : UTRACEFS_GUARD_INPUTS(guard), [from] "r"(from)
               : "memory");
  return is_done;
}

[[gnu::always_inline]] inline bool guarded_copy(const LoadGuard& guard, std::uint64_t from,
                                                void* to, std::uint64_t size) {
  std::uint64_t scratch = 0;
  bool is_done = false;
  asm volatile(UTRACEFS_GUARDED("rep movsb\n")
               : [scratch] "=&r"(scratch), "=@ccz"(is_done), "+S"(from), "+D"(to), "+c"(size)
               : UTRACEFS_GUARD_INPUTS(guard)
               : "memory");
  return is_done;
}

/// Copies up to a NUL or `limit` bytes, and sets `length` to how many came before the NUL.
[[gnu::always_inline]] inline bool guarded_copy_text(const LoadGuard& guard, std::uint64_t from,
                                                     void* to, std::uint64_t limit,
                                                     std::uint64_t& length) {
  static constexpr std::uint64_t kOnes = 0x0101010101010101;
  static constexpr std::uint64_t kTops = kOnes << 7;
  std::uint64_t scratch = 0;
  bool is_done = false;
  std::uint64_t zeros = 0;
  length = 0;
  asm volatile(UTRACEFS_GUARDED(
      "3: lea 8(%[length]), %[scratch]\n"  // by words
      "cmp %[limit], %[scratch]\n"
      "ja 5f\n"
      "mov (%[from], %[length]), %[zeros]\n"
      "mov %[zeros], (%[to], %[length])\n"
      "mov %[scratch], %[length]\n"
      "mov %[zeros], %[scratch]\n"
      "sub %[ones], %[zeros]\n"
      "not %[scratch]\n"
      "and %[scratch], %[zeros]\n"
      "and %[tops], %[zeros]\n"
      "jz 3b\n"
      "bsf %[zeros], %[zeros]\n"
      "shr $3, %[zeros]\n"
      "lea -8(%[length], %[zeros]), %[length]\n"
      "jmp 2f\n"
      "4: inc %[length]\n"  // by bytes
      "5: cmp %[limit], %[length]\n"
      "jae 2f\n"
      "mov (%[from], %[length]), %b[scratch]\n"
      "mov %b[scratch], (%[to], %[length])\n"
      "test %b[scratch], %b[scratch]\n"
      "jnz 4b\n")
      : [scratch] "=&r"(scratch), "=@ccz"(is_done), [zeros] "=&r"(zeros), [length] "+&r"(length)
      : UTRACEFS_GUARD_INPUTS(guard), [from] "r"(from), [to] "r"(to), [limit] "r"(limit),
        [ones] "m"(kOnes), [tops] "m"(kTops)
      : "memory");
  return is_done;
}
// clang-format on

#undef UTRACEFS_GUARDED
#undef UTRACEFS_GUARD_INPUTS

}  // namespace utracefs::machine
