#pragma once

#include <cstdint>

namespace utracefs::machine {

/// The low half of vector register `number` / 2, or its high half if `number` is odd.
///
/// The agent changes no vector register, so they need no saving: they are still the program's.
inline std::uint64_t vector_word(std::uint64_t number) {
  std::uint64_t halves[2] = {};
  asm volatile(
      ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
      "  cmpq $\\n, %1\n"
      "  jne 1f\n"
      "  movups %%xmm\\n, %0\n"
      "1:\n"
      ".endr"
      : "+m"(halves)
      : "r"(number / 2)
      : "cc");
  return halves[number % 2];
}

}  // namespace utracefs::machine
