#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "probes/arch/x86_64/registers.h"

/// What the System V ABI says of registers and calls.
namespace utracefs::probes::convention {

inline constexpr unsigned kVectorRegisters = 16;
inline constexpr std::string_view kVectorName = "xmm";
inline constexpr Register kStackPointer = Register::kSp;
/// From the stack pointer at a function's entry to its canonical frame address.
inline constexpr std::int64_t kEntryFrameOffset = 8;
/// A result is returned a word in each register. Floating-point words take vector registers from 0.
inline constexpr std::array kResultRegisters = {Register::kAx, Register::kDx};

constexpr std::optional<Register> general_register(std::uint64_t dwarf_number) {
  if (dwarf_number > static_cast<std::uint64_t>(Register::kIp)) return std::nullopt;
  return static_cast<Register>(dwarf_number);
}

constexpr std::optional<unsigned> vector_register(std::uint64_t dwarf_number) {
  constexpr std::uint64_t kFirst = 17;
  if (dwarf_number - kFirst >= kVectorRegisters) return std::nullopt;
  return static_cast<unsigned>(dwarf_number - kFirst);
}

}  // namespace utracefs::probes::convention
