#pragma once

#include <optional>
#include <span>
#include <vector>

#include "probes/abi/step.h"
#include "probes/arch/registers.h"
#include "probes/base/address.h"

namespace utracefs::probes {

/// How to compute a 64-bit value at a hit. What is constant is folded as it is built.
///
/// One that grows past what the agent runs becomes too_long(), as does all that is made of it.
class Formula {
 public:
  using Op = agent::Step::Op;

  Formula() : Formula(Op::kConstant, 0) {}
  static Formula constant(std::uint64_t value) { return {Op::kConstant, value}; }
  static Formula in(Register reg) { return {Op::kRegister, static_cast<std::uint64_t>(reg)}; }
  static Formula in_vector(unsigned reg, unsigned half) { return {Op::kVector, reg * 2 + half}; }
  static Formula address(ImageAddress address) { return {Op::kAddress, address.value}; }
  static Formula select(const Formula& condition, const Formula& then, const Formula& otherwise);

  Formula with(Op op, const Formula& right) const;
  Formula with(Op op, std::uint64_t right) const { return with(op, constant(right)); }
  Formula plus(std::int64_t offset) const {
    return with(Op::kAdd, static_cast<std::uint64_t>(offset));
  }
  /// The `size` bytes that it points to.
  Formula load(unsigned size) const;
  /// Its low `bits`, with zeros above them.
  Formula low_bits(unsigned bits) const;
  Formula sign_extended(unsigned bits) const;

  bool too_long() const { return steps_.empty(); }
  std::span<const agent::Step> steps() const { return steps_; }
  std::optional<std::uint64_t> as_constant() const;
  /// If it is `reg` plus a constant, that constant.
  std::optional<std::int64_t> offset_from(Register reg) const;

  friend bool operator==(const Formula&, const Formula&) = default;

 private:
  Formula(Op op, std::uint64_t number) : steps_{{op, 0, number}} {}
  static Formula join(std::initializer_list<const Formula*> operands, agent::Step last);
  /// Whether its last operation is `op` with a constant.
  bool ends_with_constant(Op op) const;

  std::vector<agent::Step> steps_;
  unsigned depth_ = 1;  ///< Of the stack that it needs, at most.
};

}  // namespace utracefs::probes
