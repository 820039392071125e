#pragma once

#include <cstdint>

namespace utracefs::agent {

/// One step of a formula, which computes a 64-bit value on a stack. There are no jumps.
struct Step {
  enum class Op : std::uint32_t {
    // These push a value.
    kConstant,
    kRegister,  ///< `number` is a probes::Register.
    kVector,    ///< The low half of vector register `number` / 2, or its high half if that is odd.
    kSaved,     ///< Word `number` of those that a return probe saved at the entry.
    kAddress,   ///< Where ImageAddress `number` of `file` is loaded.
    /// Replaces an address with the `number` bytes there, at most 8.
    kLoad,
    // These replace two values with one. Division and comparison are signed.
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kRemainder,  ///< Unsigned.
    kAnd,
    kOr,
    kXor,
    kShiftLeft,
    kShiftRight,
    kShiftRightSigned,
    kEqual,
    kLess,
    /// Replaces three values with the second if the first is not 0, and else with the third.
    kSelect,
  };

  Op op = Op::kConstant;
  std::uint32_t file = 0;  ///< See Control::biases.
  std::uint64_t number = 0;

  friend bool operator==(const Step&, const Step&) = default;
};

inline constexpr std::uint32_t kMaxSteps = 128;
inline constexpr std::uint32_t kMaxStepStack = 16;

/// The result of an operation on two values. None traps.
constexpr std::uint64_t apply(Step::Op op, std::uint64_t a, std::uint64_t b) {
  const auto signed_a = static_cast<std::int64_t>(a);
  const auto signed_b = static_cast<std::int64_t>(b);
  switch (op) {
    case Step::Op::kAdd:
      return a + b;
    case Step::Op::kSubtract:
      return a - b;
    case Step::Op::kMultiply:
      return a * b;
    case Step::Op::kDivide:
      if (signed_b == -1) return -a;
      return b == 0 ? 0 : static_cast<std::uint64_t>(signed_a / signed_b);
    case Step::Op::kRemainder:
      return b == 0 ? 0 : a % b;
    case Step::Op::kAnd:
      return a & b;
    case Step::Op::kOr:
      return a | b;
    case Step::Op::kXor:
      return a ^ b;
    case Step::Op::kShiftLeft:
      return b < 64 ? a << b : 0;
    case Step::Op::kShiftRight:
      return b < 64 ? a >> b : 0;
    case Step::Op::kShiftRightSigned:
      return static_cast<std::uint64_t>(signed_a >> (b < 64 ? b : 63));
    case Step::Op::kEqual:
      return a == b ? 1 : 0;
    case Step::Op::kLess:
      return signed_a < signed_b ? 1 : 0;
    default:
      return 0;
  }
}

}  // namespace utracefs::agent
