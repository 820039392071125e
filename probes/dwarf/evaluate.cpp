#include "probes/dwarf/evaluate.h"

#include <algorithm>

namespace utracefs::probes::dwarf {
namespace {

using Op = Formula::Op;

constexpr int kMaxOperations = 1024;

Error too_intricate() { return unavailable("has a location that a probe cannot compute"); }

/// A value on the expression's stack. An integer's formula is extended to 64 bits.
struct Item {
  enum class Kind : std::uint8_t { kGeneric, kSigned, kUnsigned, kFloat };
  Formula formula;
  Kind kind = Kind::kGeneric;
  unsigned bits = 64;

  /// `value`, made to have this one's type.
  Item retyped(const Formula& value) const {
    return {kind == Kind::kSigned ? value.sign_extended(bits) : value.low_bits(bits), kind, bits};
  }
};
using Stack = std::vector<Item>;

/// Runs the expression of one piece on formulas in place of numbers.
class Evaluator {
 public:
  Evaluator(const Frame& frame, Dwarf_Attribute* attribute, std::span<const Dwarf_Op> ops,
            const EvaluationContext& context)
      : frame_(frame), attribute_(attribute), ops_(ops), context_(context) {}

  Piece piece() {
    if (ops_.empty()) return {};
    if (ops_.size() == 1) {
      if (auto whole = single_operation(ops_[0])) return *std::move(whole);
    }
    const bool is_value = ops_.back().atom == DW_OP_stack_value;
    Stack stack;
    if (context_.object) stack.push_back({*context_.object});
    const Result<Item> top = run(0, std::move(stack));
    if (!top) return Piece::missing(top.error().message);
    return {is_value ? Piece::Kind::kComputed : Piece::Kind::kMemory, top->formula};
  }

 private:
  static std::optional<std::uint64_t> named_register(const Dwarf_Op& op) {
    if (op.atom >= DW_OP_reg0 && op.atom <= DW_OP_reg31) return op.atom - DW_OP_reg0;
    return op.atom == DW_OP_regx ? std::optional(op.number) : std::nullopt;
  }

  std::optional<Piece> single_operation(const Dwarf_Op& op) const {
    Piece piece;
    if (const auto number = named_register(op)) {
      piece = {Piece::Kind::kRegister, {}, *number};
      piece.after_moves = context_.after_moves;
    } else if (op.atom == DW_OP_implicit_value) {
      Dwarf_Block block;
      if (dwarf_getlocation_implicit_value(attribute_, &op, &block) != 0) return piece;
      piece.kind = Piece::Kind::kBytes;
      piece.bytes.assign(block.data, block.data + block.length);
    } else if (op.atom == DW_OP_implicit_pointer || op.atom == DW_OP_GNU_implicit_pointer) {
      piece = {Piece::Kind::kPointsTo, {}, op.number2};
      piece.target = referred_entry(op);
    } else {
      return std::nullopt;
    }
    return piece;
  }

  Die referred_entry(const Dwarf_Op& op) const {
    Dwarf_Die die;
    return dwarf_getlocation_die(attribute_, &op, &die) == 0 ? Die(die) : Die();
  }

  /// A branch runs both ways to the end, and the formula chooses between the results.
  Result<Item> run(std::size_t at, Stack stack) {
    for (; at < ops_.size() && ops_[at].atom != DW_OP_stack_value; ++at) {
      const Dwarf_Op& op = ops_[at];
      if (--operations_left_ < 0) return too_intricate();
      if (op.atom != DW_OP_bra && op.atom != DW_OP_skip) {
        UTRACEFS_TRY(step(op, stack));
        continue;
      }
      const auto distance = static_cast<std::int16_t>(op.number);
      if (distance < 0 || (op.atom == DW_OP_bra && stack.empty())) return too_intricate();
      const std::size_t target =
          std::ranges::lower_bound(ops_, op.offset + 3 + distance, {}, &Dwarf_Op::offset) -
          ops_.begin();
      if (op.atom == DW_OP_skip) return run(target, std::move(stack));
      const Formula condition = stack.back().formula;
      stack.pop_back();
      const Result<Item> taken = run(target, stack);
      const Result<Item> untaken = run(at + 1, std::move(stack));
      if (!taken || !untaken) return (taken ? untaken : taken).error();
      return Item{Formula::select(condition, taken->formula, untaken->formula)};
    }
    if (stack.empty()) return too_intricate();
    return stack.back();
  }

  Result<void> step(const Dwarf_Op& op, Stack& stack) const {
    if (const auto pushed = operand(op)) {
      UTRACEFS_TRY(*pushed);
      stack.push_back(**pushed);
      return {};
    }
    if (op.atom == DW_OP_nop) return {};
    const std::size_t deepest = op.atom == DW_OP_pick ? op.number : op.atom == DW_OP_over ? 1 : 0;
    if (deepest >= stack.size()) return too_intricate();
    if (op.atom == DW_OP_dup || op.atom == DW_OP_over || op.atom == DW_OP_pick) {
      stack.push_back(Item(stack[stack.size() - 1 - deepest]));
    } else if (op.atom == DW_OP_drop) {
      stack.pop_back();
    } else if (op.atom == DW_OP_swap || op.atom == DW_OP_rot) {
      const std::ptrdiff_t count = op.atom == DW_OP_swap ? 2 : 3;
      if (std::ssize(stack) < count) return too_intricate();
      std::rotate(stack.end() - count, stack.end() - 1, stack.end());
    } else if (const auto changed = unary(op, stack.back())) {
      UTRACEFS_TRY(*changed);
      stack.back() = **changed;
    } else {
      const auto result =
          stack.size() < 2 ? std::nullopt : binary(op.atom, stack.end()[-2], stack.back());
      if (!result) return too_intricate();
      stack.pop_back();
      stack.back() = *result;
    }
    return {};
  }

  static Result<Item> generic(const Result<Formula>& value, std::uint64_t offset = 0) {
    UTRACEFS_TRY(value);
    return Item{value->with(Op::kAdd, offset)};
  }

  /// A zero of the type that the operation names.
  Result<Item> type_of(const Dwarf_Op& op) const {
    const Die type = referred_entry(op);
    const auto encoding = type.number(DW_AT_encoding);
    const std::uint64_t size = type.number(DW_AT_byte_size).value_or(0);
    if (size == 0 || size > 8) return too_intricate();
    const bool is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    return Item{{},
                encoding == DW_ATE_float ? Item::Kind::kFloat
                : is_signed              ? Item::Kind::kSigned
                                         : Item::Kind::kUnsigned,
                static_cast<unsigned>(size * 8)};
  }

  /// What an operation that only pushes pushes; empty for any other.
  std::optional<Result<Item>> operand(const Dwarf_Op& op) const {
    if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31) {
      return Item{Formula::constant(op.atom - DW_OP_lit0)};
    }
    if (op.atom >= DW_OP_const1u && op.atom <= DW_OP_consts) {
      return Item{Formula::constant(op.number)};
    }
    if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31) {
      return generic(frame_.in_register(op.atom - DW_OP_breg0, context_.after_moves), op.number);
    }
    switch (op.atom) {
      case DW_OP_bregx:
        return generic(frame_.in_register(op.number, context_.after_moves), op.number2);
      case DW_OP_fbreg:
        return context_.has_frame_base ? generic(frame_.frame_base(), op.number) : too_intricate();
      case DW_OP_call_frame_cfa:
        return attribute_ != nullptr ? generic(frame_.canonical_frame_address()) : too_intricate();
      case DW_OP_addr:
      case DW_OP_addrx:
      case DW_OP_GNU_addr_index:
        return static_address(op);
      case DW_OP_regval_type:
      case DW_OP_GNU_regval_type:
        return typed(op, frame_.in_register(op.number, context_.after_moves));
      case DW_OP_entry_value:
      case DW_OP_GNU_entry_value:
        return entry_value(op);
      case DW_OP_GNU_parameter_ref:
        return unavailable(Piece::kOptimizedOut);
      case DW_OP_form_tls_address:
      case DW_OP_GNU_push_tls_address:
      case DW_OP_constx:
      case DW_OP_GNU_const_index:
        return unavailable("is thread-local, which a probe cannot read");
      default:
        return std::nullopt;
    }
  }

  Result<Item> typed(const Dwarf_Op& op, const Result<Formula>& value) const {
    const Result<Item> type = type_of(op);
    if (!type || !value) return type ? value.error() : type.error();
    return type->retyped(*value);
  }

  Result<Item> static_address(const Dwarf_Op& op) const {
    ImageAddress address{op.number};
    Dwarf_Attribute entry;
    const bool is_known =
        op.atom == DW_OP_addr || (dwarf_getlocation_attr(attribute_, &op, &entry) == 0 &&
                                  dwarf_formaddr(&entry, &address.value) == 0);
    if (!is_known || !frame_.is_loaded(address)) return unavailable(Piece::kOptimizedOut);
    return Item{Formula::address(address)};
  }

  Result<Item> entry_value(const Dwarf_Op& op) const {
    Dwarf_Attribute inner;
    Dwarf_Op* ops = nullptr;
    std::size_t count = 0;
    if (!frame_.is_at_entry() || dwarf_getlocation_attr(attribute_, &op, &inner) != 0 ||
        dwarf_getlocation(&inner, &ops, &count) != 0 || count != 1 || !named_register(*ops)) {
      return unavailable(Piece::kOptimizedOut);
    }
    return generic(frame_.in_register(*named_register(*ops), false));
  }

  /// Empty if the operation does not take one value.
  std::optional<Result<Item>> unary(const Dwarf_Op& op, const Item& top) const {
    const Formula& value = top.formula;
    if (op.atom == DW_OP_reinterpret || op.atom == DW_OP_GNU_reinterpret) {
      return op.number == 0 ? Item{value} : typed(op, value);
    }
    if (top.kind == Item::Kind::kFloat) return too_intricate();
    const Formula negative = Formula().with(Op::kSubtract, value);
    switch (op.atom) {
      case DW_OP_deref:
        return generic(frame_.load(value, 8));
      case DW_OP_deref_size:
        return op.number - 1 < 8 ? generic(frame_.load(value, op.number)) : too_intricate();
      case DW_OP_deref_type:
      case DW_OP_GNU_deref_type:
        return op.number - 1 < 8 ? typed(op, frame_.load(value, op.number)) : too_intricate();
      case DW_OP_convert:
      case DW_OP_GNU_convert: {
        const Result<Item> converted = op.number == 0 ? Item{value} : typed(op, value);
        return converted && converted->kind == Item::Kind::kFloat ? too_intricate() : converted;
      }
      case DW_OP_plus_uconst:
        return top.retyped(value.with(Op::kAdd, op.number));
      case DW_OP_neg:
        return top.retyped(negative);
      case DW_OP_not:
        return top.retyped(value.with(Op::kXor, ~std::uint64_t{0}));
      case DW_OP_abs:
        if (top.kind == Item::Kind::kUnsigned) return top;
        return top.retyped(Formula::select(value.with(Op::kLess, 0), negative, value));
      default:
        return std::nullopt;
    }
  }

  static std::optional<Item> binary(unsigned atom, const Item& a, const Item& b) {
    if (a.kind == Item::Kind::kFloat || b.kind == Item::Kind::kFloat) return std::nullopt;
    // The agent divides and compares with a sign, which only a narrower value never has.
    const bool is_wide_unsigned = a.kind == Item::Kind::kUnsigned && a.bits == 64;
    const auto arithmetic = [&](Op op) { return a.retyped(a.formula.with(op, b.formula)); };
    const auto less = [&](const Item& x, const Item& y) {
      const std::uint64_t bias = is_wide_unsigned ? std::uint64_t{1} << 63 : 0;
      return x.formula.with(Op::kAdd, bias).with(Op::kLess, y.formula.with(Op::kAdd, bias));
    };
    switch (atom) {
      case DW_OP_plus:
        return arithmetic(Op::kAdd);
      case DW_OP_minus:
        return arithmetic(Op::kSubtract);
      case DW_OP_mul:
        return arithmetic(Op::kMultiply);
      case DW_OP_div:
        return is_wide_unsigned ? std::nullopt : std::optional(arithmetic(Op::kDivide));
      case DW_OP_mod:
        if (a.kind != Item::Kind::kSigned) return arithmetic(Op::kRemainder);
        return a.retyped(a.formula.with(
            Op::kSubtract, arithmetic(Op::kDivide).formula.with(Op::kMultiply, b.formula)));
      case DW_OP_and:
        return arithmetic(Op::kAnd);
      case DW_OP_or:
        return arithmetic(Op::kOr);
      case DW_OP_xor:
        return arithmetic(Op::kXor);
      case DW_OP_shl:
        return arithmetic(Op::kShiftLeft);
      case DW_OP_shr:
        return a.retyped(a.formula.low_bits(a.bits).with(Op::kShiftRight, b.formula));
      case DW_OP_shra:
        return a.retyped(a.formula.sign_extended(a.bits).with(Op::kShiftRightSigned, b.formula));
      case DW_OP_eq:
        return Item{a.formula.with(Op::kEqual, b.formula)};
      case DW_OP_ne:
        return Item{a.formula.with(Op::kEqual, b.formula).with(Op::kXor, 1)};
      case DW_OP_lt:
        return Item{less(a, b)};
      case DW_OP_gt:
        return Item{less(b, a)};
      case DW_OP_le:
        return Item{less(b, a).with(Op::kXor, 1)};
      case DW_OP_ge:
        return Item{less(a, b).with(Op::kXor, 1)};
      default:
        return std::nullopt;
    }
  }

  const Frame& frame_;
  Dwarf_Attribute* attribute_;
  std::span<const Dwarf_Op> ops_;
  const EvaluationContext& context_;
  int operations_left_ = kMaxOperations;
};

}  // namespace

Storage evaluate(const Frame& frame, Dwarf_Attribute* attribute, std::span<const Dwarf_Op> ops,
                 const EvaluationContext& context) {
  Storage storage;
  if (ops.size() > kMaxOperations) return {Piece::missing(too_intricate().message)};
  do {
    const auto end = std::ranges::find_if(ops, [](const Dwarf_Op& op) {
      return op.atom == DW_OP_piece || op.atom == DW_OP_bit_piece;
    });
    Piece& piece =
        storage.emplace_back(Evaluator(frame, attribute, {ops.begin(), end}, context).piece());
    if (end == ops.end()) break;
    if (end->atom == DW_OP_bit_piece && end->number2 != 0) {
      piece = Piece::missing(too_intricate().message);
    }
    piece.bits = end->atom == DW_OP_piece ? end->number * 8 : end->number;
    ops = {end + 1, ops.end()};
  } while (!ops.empty());
  return storage;
}

}  // namespace utracefs::probes::dwarf
