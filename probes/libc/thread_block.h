#pragma once

#include <cstddef>
#include <cstdint>

#include "probes/abi/layout.h"

/// Where glibc 2.35 and later keep each thread's `struct rseq`. Its address is null before that.
extern "C"
    [[gnu::weak,
      gnu::visibility("default")]] const std::ptrdiff_t utracefs_rseq_offset asm("__rseq_offset");

namespace utracefs::libc {

/// glibc's `struct pthread`, to which a thread's thread pointer leads.
class ThreadBlock {
 public:
  explicit ThreadBlock(std::uint64_t address) : address_(address) {}

  std::uint64_t address() const { return address_; }
  /// pthread_create and fork have the kernel write the new thread's id here.
  std::uint64_t tid_address() const { return address_ + kTid; }
  /// A child of vfork or of a bare clone finds its parent's.
  std::int32_t tid() const { return *reinterpret_cast<const std::int32_t*>(tid_address()); }

  /// The stack that pthread_create gave the thread. Empty for the first thread.
  agent::Span stack() const {
    // The block lies at the top of that stack, whose base and size are two neighbouring members.
    for (std::size_t at = kFirstStackMember; at <= kLastStackMember; at += sizeof(std::uint64_t)) {
      const auto* pair = reinterpret_cast<const std::uint64_t*>(address_ + at);
      const agent::Span stack{pair[0], pair[0] + pair[1]};
      if (stack.begin != 0 && stack.contains(address_) && stack.end - address_ <= kMostAbove) {
        return {stack.begin, address_};
      }
    }
    return {};
  }

  /// Where the kernel keeps the number of the thread's CPU, or a negative one. May be null.
  const volatile std::int32_t* cpu() const {
    if (&utracefs_rseq_offset == nullptr) return nullptr;
    return reinterpret_cast<const std::int32_t*>(address_ + utracefs_rseq_offset) + 1;
  }
  /// `rseq_cs` in the same `struct rseq`.
  static volatile std::uint64_t* sequence_beside(const volatile std::int32_t* cpu) {
    return reinterpret_cast<volatile std::uint64_t*>(const_cast<volatile std::int32_t*>(cpu + 1));
  }

 private:
#if defined(__x86_64__)
  static constexpr std::size_t kTid = 0x2d0;
  /// The stack's members have moved between releases.
  static constexpr std::size_t kFirstStackMember = 0x620;
  static constexpr std::size_t kLastStackMember = 0x700;
#endif
  static constexpr std::size_t kMostAbove = 8192;

  std::uint64_t address_;
};

}  // namespace utracefs::libc
