#include "probes/elf/frame_expression.h"

#include <dwarf.h>

#include <array>
#include <cstring>

namespace utracefs::probes {
namespace {

using MaybeWord = std::optional<std::uint64_t>;

MaybeWord register_plus(const FrameContext& context, std::uint64_t number, std::uint64_t offset) {
  if (number >= UnwindRegisters::kCount) return std::nullopt;
  return context.registers.values[number] + offset;
}

/// The value of an operation that takes nothing from the stack.
MaybeWord dwarf_operand(const Dwarf_Op& operation, const FrameContext& context) {
  const std::uint8_t atom = operation.atom;
  if (atom == DW_OP_call_frame_cfa) return context.frame_address;
  if (atom == DW_OP_bregx) return register_plus(context, operation.number, operation.number2);
  if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
    return register_plus(context, atom - DW_OP_breg0, operation.number);
  }
  if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) return atom - DW_OP_lit0;
  if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return operation.number;
  return std::nullopt;
}

MaybeWord dwarf_arithmetic(std::uint8_t atom, std::uint64_t left, std::uint64_t right) {
  switch (atom) {
    case DW_OP_plus:
      return left + right;
    case DW_OP_minus:
      return left - right;
    case DW_OP_mul:
      return left * right;
    case DW_OP_and:
      return left & right;
    case DW_OP_or:
      return left | right;
    case DW_OP_shl:
      return right < 64 ? left << right : 0;
    case DW_OP_shr:
      return right < 64 ? left >> right : 0;
    case DW_OP_ge:
      return static_cast<std::int64_t>(left) >= static_cast<std::int64_t>(right) ? 1 : 0;
    default:
      return std::nullopt;
  }
}

}  // namespace

MaybeWord StackCopy::word_at(std::uint64_t wanted) const {
  std::uint64_t word = 0;
  const std::uint64_t offset = wanted - address;
  if (offset > bytes.size() || bytes.size() - offset < sizeof word) return std::nullopt;
  std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

MaybeWord evaluate_value(std::span<const Dwarf_Op> expression, const FrameContext& context) {
  std::array<std::uint64_t, 8> stack{};
  std::size_t depth = 0;
  for (const Dwarf_Op& operation : expression) {
    MaybeWord value = dwarf_operand(operation, context);
    if (!value && depth > 0) {
      const std::uint64_t top = stack[--depth];
      if (operation.atom == DW_OP_drop) continue;
      if (operation.atom == DW_OP_deref) {
        value = context.stack.word_at(top);
      } else if (operation.atom == DW_OP_plus_uconst) {
        value = top + operation.number;
      } else if (depth > 0) {
        value = dwarf_arithmetic(operation.atom, stack[--depth], top);
      }
    }
    if (!value || depth == stack.size()) return std::nullopt;
    stack[depth++] = *value;
  }
  if (depth == 0) return std::nullopt;
  return stack[depth - 1];
}

MaybeWord evaluate_location(std::span<const Dwarf_Op> expression, const FrameContext& context) {
  if (expression.empty()) return std::nullopt;
  const Dwarf_Op& last = expression.back();
  if (last.atom == DW_OP_regx) return register_plus(context, last.number, 0);
  if (last.atom == DW_OP_stack_value) {
    return evaluate_value(expression.first(expression.size() - 1), context);
  }
  const MaybeWord address = evaluate_value(expression, context);
  return address ? context.stack.word_at(*address) : std::nullopt;
}

}  // namespace utracefs::probes
