#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "probes/arch/x86_64/convention.h"

namespace utracefs::probes {

/// Where a run of instructions copies bytes to: what is in the registers and on the stack after
/// it, in terms of what was there before. Whatever it computes is unknown.
///
/// Debug information describes a parameter as it is after the prologue. This leads back to the
/// register that holds it at the function's entry.
struct Moves {
  struct Byte {
    enum class From : std::uint8_t {
      kUnknown,
      kRegister,
      kVector,
      kStack,         ///< `at` counts from the stack pointer.
      kStackPointer,  ///< A part of the stack pointer plus `at`.
    };
    From from = From::kUnknown;
    std::uint8_t reg = 0;
    std::int64_t at = 0;  ///< In a register, which of its bytes.

    friend bool operator==(const Byte&, const Byte&) = default;
  };
  using Bytes = std::array<Byte, 16>;

  enum class Start : std::uint8_t {
    kEntry,  ///< Only arguments and the caller's stack hold anything.
    kAnywhere,
  };

  /// Follows `code` to its end, or to its first branch or call.
  Moves(std::span<const std::uint8_t> code, Start from);

  Byte stack_byte(std::int64_t offset) const;
  /// If the register holds the first stack pointer plus some offset, that offset.
  std::optional<std::int64_t> stack_offset(Register reg) const;

  Start start;
  bool complete = false;  ///< Whether it got to the end.
  bool writes_memory = false;
  std::array<Bytes, 16> general;  ///< By Register.
  std::array<Bytes, convention::kVectorRegisters> vectors;
  std::map<std::int64_t, Byte> stack;  ///< What it has written there.
};

}  // namespace utracefs::probes
