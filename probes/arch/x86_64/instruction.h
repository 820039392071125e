#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "probes/arch/x86_64/registers.h"

namespace utracefs::probes {

/// What analysis and relocation need to know of one instruction.
struct Instruction {
  enum class Kind : std::uint8_t {
    kPlain,
    kNop,
    kBranchTarget,  ///< endbr64
    kPushRegister,
    kPush,
    kPop,
    kLoadAddress,  ///< lea
    kSetStack,     ///< Loads the stack pointer from memory or from another register.
    kSaveStack,    ///< Copies the stack pointer to another register.
    kAdjustStack,  ///< Does arithmetic on the stack pointer.
    kJump,
    kConditionalJump,
    kCountedJump,  ///< loop and jrcxz, which have only a short form.
    kCall,
    kIndirectJump,
    kIndirectCall,
    kReturn,
    kSystemCall,
    kBreakpoint,  ///< int3, which also serves as padding.
    kTrap,
    kImmovable,  ///< Transactions, far and 16-bit branches, and operands relative to eip.
  };

  Kind kind = Kind::kPlain;
  std::uint8_t length = 0;
  std::uint8_t opcode = 0;
  std::uint8_t modrm_offset = 0;
  /// If not 0, where the 32 bits of a RIP-relative operand are.
  std::uint8_t relative_operand_offset = 0;
  bool has_branch_target = false;
  /// The register of a memory operand that is that register plus `displacement` and no more.
  std::optional<Register> base;
  /// The register that kSetStack copies from, or that kSaveStack copies to.
  std::optional<Register> stack_copy;
  /// For a direct branch or a RIP-relative operand, it counts from the instruction's end.
  std::int64_t displacement = 0;
  /// One that is wide enough to be an address, or 0.
  std::uint64_t immediate = 0;

  /// Where a direct branch or a RIP-relative operand leads, if the instruction is at `address`.
  template <typename A>
  A target(A address) const {
    return address + length + static_cast<std::uint64_t>(displacement);
  }
  bool is_call() const { return kind == Kind::kCall || kind == Kind::kIndirectCall; }
  bool is_filler() const { return kind == Kind::kNop || kind == Kind::kBreakpoint; }
  /// Whether control never goes on to the next instruction.
  bool ends_flow() const {
    return kind == Kind::kJump || kind == Kind::kIndirectJump || kind == Kind::kReturn;
  }
};

/// The instruction that `code` starts with, if it starts with a whole and valid one.
std::optional<Instruction> decode_instruction(std::span<const std::uint8_t> code);

}  // namespace utracefs::probes
