#pragma once

#include <asm/prctl.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <type_traits>

/// Single instructions, for code that may call nothing.
namespace utracefs::machine {

template <typename T>
long as_word(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

/// The result, or minus an errno. It leaves `errno` alone.
template <typename... Args>
long system_call(long number, Args... args) {
  const long words[6] = {as_word(args)...};
  register long r10 asm("r10") = words[3];
  register long r8 asm("r8") = words[4];
  register long r9 asm("r9") = words[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

inline std::uint64_t read_tsc() { return __builtin_ia32_rdtsc(); }

/// Waits for earlier instructions first, and holds back later ones.
inline std::uint64_t read_tsc_in_order() {
  asm volatile("lfence" ::: "memory");
  const std::uint64_t tsc = read_tsc();
  asm volatile("lfence" ::: "memory");
  return tsc;
}

/// Linux keeps the CPU's number in the limit of a segment.
inline std::uint32_t cpu_from_segment() {
  std::uint32_t limit = 0;
  asm volatile("lsl %1, %0" : "+r"(limit) : "r"(15 * 8 + 3) : "cc");
  return limit & 0xfff;
}

/// Where the thread pointer leads. It faults unless that is a thread's control block.
inline std::uint64_t thread_block() {
  std::uint64_t block = 0;
  asm volatile("mov %%fs:0, %0" : "=r"(block));
  return block;
}

/// The address of the agent's thread-local state. The compiler takes that for a constant, which it
/// may load ahead of any test; this one is loaded only where it stands.
inline void* thread_state() {
  void* state = nullptr;
  asm volatile("mov %%fs:0, %0\n\tadd utracefs_this_thread@gottpoff(%%rip), %0"
               : "=r"(state)
               :
               : "cc");
  return state;
}

/// With no system call. `capabilities` is AT_HWCAP2.
inline bool can_read_thread_pointer(std::uint64_t capabilities) {
  constexpr std::uint64_t kCanReadBase = 2;
  return (capabilities & kCanReadBase) != 0;
}

/// The thread pointer itself, wherever it leads; or 0.
template <typename MayCall>
std::uint64_t thread_pointer(std::uint64_t capabilities, MayCall may_call) {
  std::uint64_t base = 0;
  if (can_read_thread_pointer(capabilities)) {
    asm volatile("rdfsbase %0" : "=r"(base));
  } else if (may_call()) {
    system_call(SYS_arch_prctl, ARCH_GET_FS, &base);
  }
  return base;
}

inline bool sets_thread_pointer(long call, std::uint64_t first_argument) {
  return call == SYS_arch_prctl && static_cast<int>(first_argument) == ARCH_SET_FS;
}

inline constexpr std::uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;
inline constexpr long kForkCall = SYS_fork;
inline constexpr long kVforkCall = SYS_vfork;
inline constexpr int kCloneChildTidArgument = 4;
inline constexpr int kCloneThreadPointerArgument = 5;

/// For each round of a loop that waits.
inline void relax() { asm volatile("pause" ::: "memory"); }

/// Adds 1 in one instruction, which a signal cannot split. It is no barrier for other CPUs.
inline void increment(std::atomic<std::uint64_t>& counter) {
  asm volatile("incq %0" : "+m"(counter) : : "cc", "memory");
}

inline void prefetch_to_write(const std::uint8_t* address) {
  asm("prefetchw %0" : : "m"(*address));
}

inline void copy_bytes(void* to, const void* from, std::size_t size) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

inline void fill_bytes(void* to, int value, std::size_t size) {
  asm volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(value) : "memory");
}

}  // namespace utracefs::machine
