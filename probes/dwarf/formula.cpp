#include "probes/dwarf/formula.h"

#include <algorithm>

namespace utracefs::probes {

Formula Formula::join(std::initializer_list<const Formula*> operands, agent::Step last) {
  Formula result;
  result.steps_.clear();
  bool fits = true;
  unsigned below = 0;
  for (const Formula* operand : operands) {
    fits = fits && !operand->too_long();
    result.steps_.insert(result.steps_.end(), operand->steps_.begin(), operand->steps_.end());
    result.depth_ = std::max(result.depth_, operand->depth_ + below++);
  }
  result.steps_.push_back(last);
  if (!fits || result.steps_.size() > agent::kMaxSteps || result.depth_ > agent::kMaxStepStack) {
    result.steps_.clear();
  }
  return result;
}

bool Formula::ends_with_constant(Op op) const {
  return steps_.size() >= 3 && steps_.back().op == op && steps_.end()[-2].op == Op::kConstant;
}

Formula Formula::select(const Formula& condition, const Formula& then, const Formula& otherwise) {
  if (const auto known = condition.as_constant()) return *known != 0 ? then : otherwise;
  return join({&condition, &then, &otherwise}, {Op::kSelect});
}

Formula Formula::with(Op op, const Formula& right) const {
  const auto b = right.as_constant();
  const auto a = as_constant();
  if (a && b) return constant(agent::apply(op, *a, *b));
  if (a == 0 && (op == Op::kAdd || op == Op::kOr)) return right;
  if (!b) return join({this, &right}, {op});
  if (op == Op::kSubtract) return with(Op::kAdd, -*b);
  const bool is_shift =
      op == Op::kShiftLeft || op == Op::kShiftRight || op == Op::kShiftRightSigned;
  if (*b == 0 && (op == Op::kAdd || op == Op::kOr || is_shift)) return *this;
  if (op == Op::kAdd && steps_.size() == 1 && steps_[0].op == Op::kAddress) {
    return address({steps_[0].number + *b});
  }
  if ((op == Op::kAdd || op == Op::kAnd) && ends_with_constant(op)) {
    Formula inner = *this;
    inner.steps_.resize(steps_.size() - 2);
    return inner.with(op, agent::apply(op, steps_.end()[-2].number, *b));
  }
  return join({this, &right}, {op});
}

Formula Formula::load(unsigned size) const { return join({this}, {Op::kLoad, 0, size}); }

Formula Formula::low_bits(unsigned bits) const {
  if (bits >= 64) return *this;
  if (!too_long() && steps_.back().op == Op::kLoad && steps_.back().number * 8 <= bits) {
    return *this;
  }
  return with(Op::kAnd, (std::uint64_t{1} << bits) - 1);
}

Formula Formula::sign_extended(unsigned bits) const {
  if (bits >= 64) return *this;
  return with(Op::kShiftLeft, 64 - bits).with(Op::kShiftRightSigned, 64 - bits);
}

std::optional<std::uint64_t> Formula::as_constant() const {
  if (steps_.size() != 1 || steps_[0].op != Op::kConstant) return std::nullopt;
  return steps_[0].number;
}

std::optional<std::int64_t> Formula::offset_from(Register reg) const {
  if (too_long() || steps_[0] != in(reg).steps_[0]) return std::nullopt;
  if (steps_.size() == 1) return 0;
  if (steps_.size() != 3 || !ends_with_constant(Op::kAdd)) return std::nullopt;
  return static_cast<std::int64_t>(steps_[1].number);
}

}  // namespace utracefs::probes
