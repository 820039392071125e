#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "probes/arch/x86_64/instruction.h"
#include "probes/arch/x86_64/registers.h"

namespace utracefs::probes::uprobe {

/// Further arguments are on the stack, after the return address.
inline constexpr std::array kArgumentRegisters = {Register::kDi, Register::kSi, Register::kDx,
                                                  Register::kCx, Register::kR8, Register::kR9};
/// Go's, from 1.17. Its results come back in the same registers.
inline constexpr std::array kGoArgumentRegisters = {Register::kAx, Register::kBx,  Register::kCx,
                                                    Register::kDi, Register::kSi,  Register::kR8,
                                                    Register::kR9, Register::kR10, Register::kR11};
inline constexpr Register kResultRegister = Register::kAx;

/// The kernel refuses these only when a process maps them, and then tells nobody. Some kernels take
/// a VEX or EVEX instruction for another one.
inline bool can_probe(const Instruction& instruction, std::span<const std::uint8_t> code) {
  constexpr std::array<std::uint8_t, 8> kRefused = {0xf0, 0x26, 0x2e, 0x36, 0x3e, 0xc4, 0xc5, 0x62};
  const auto first = std::ranges::find_if(code, [](std::uint8_t byte) { return byte != 0x66; });
  using enum Instruction::Kind;
  return first != code.end() && std::ranges::count(kRefused, *first) == 0 &&
         instruction.kind != kBreakpoint && instruction.kind != kTrap &&
         instruction.kind != kImmovable;
}

}  // namespace utracefs::probes::uprobe
