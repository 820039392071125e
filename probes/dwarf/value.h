#pragma once

#include <optional>
#include <string>

#include "probes/dwarf/formula.h"
#include "probes/value_type.h"

namespace utracefs::probes {

/// What an expression of the source comes to at one site.
struct Value {
  ValueType type;
  /// A number, whose bits above `bits` mean nothing; or where an array or text starts.
  Formula formula;
  unsigned bits = 64;
  /// The most bytes of text. Empty if only a NUL ends it.
  std::optional<Formula> length = {};
  /// Whether the formulas are about the call's entry, although the probe is at its return.
  bool from_entry = false;

  bool is_number() const { return type.kind != ValueType::Kind::kText && type.count == 0; }
  /// The number, with its low `size` bytes right.
  Formula widened(unsigned size) const {
    if (bits >= size * 8) return formula;
    return type.kind == ValueType::Kind::kSigned ? formula.sign_extended(bits)
                                                 : formula.low_bits(bits);
  }
};

}  // namespace utracefs::probes
