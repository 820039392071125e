#pragma once

#include <cstddef>
#include <cstdint>

namespace utracefs::probes {

/// The first seventeen are in the order of their DWARF numbers.
enum class Register : std::uint8_t {
  // clang-format off
  kAx, kDx, kCx, kBx, kSi, kDi, kBp, kSp, kR8, kR9, kR10, kR11, kR12, kR13, kR14, kR15, kIp,
  kFlags, kCs, kSs, kOrigAx,
  // clang-format on
};

/// The registers that an unwinder starts from, by DWARF number.
struct UnwindRegisters {
  static constexpr std::size_t kCount = 17;
  std::uint64_t values[kCount];
};

}  // namespace utracefs::probes
