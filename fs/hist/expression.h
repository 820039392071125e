#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fs/model/format.h"
#include "fs/synthetic/synthetic_event.h"

namespace utracefs::fs {

/// What an expression is evaluated on.
struct Evaluation {
  const Record& record;
  std::uint64_t timestamp = 0;
  std::span<const FieldValue> variables;
};

/// A key, a value, a variable's definition or an action's parameter.
struct Expression {
  enum class Operation : std::uint8_t {
    kField,
    kConstant,
    kHitcount,
    kTimestamp,
    kCpu,
    kCallStack,
    kComm,
    kVariable,
    kNegate,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
  };
  enum class Type : std::uint8_t { kNumber, kString, kStack };
  enum class Modifier : std::uint8_t {
    kNone,
    kHex,
    kSym,
    kSymOffset,
    kExecname,
    kSyscall,
    kStacktrace,
    kLog2,
    kBuckets,
    kUsecs,
    kPercent,
    kGraph,
  };

  /// For Type::kNumber. Arithmetic wraps, and a division by zero gives all ones.
  [[gnu::always_inline]] std::uint64_t number(const Evaluation& on) const {
    const bool is_plain_field = operation == Operation::kField && modifier == Modifier::kNone;
    return is_plain_field ? on.record.number(field) : compute(on);
  }
  /// For any type.
  FieldValue value(const Evaluation& on) const;
  /// Whether it or one of its operands is `wanted`.
  bool uses(Operation wanted) const;

  Operation operation = Operation::kField;
  Type type = Type::kNumber;
  Modifier modifier = Modifier::kNone;
  bool in_usecs = false;
  /// The constant, the width of a bucket, or the variable's place in Evaluation::variables.
  std::uint64_t argument = 0;
  /// The field that it reads; otherwise only the C type, size and sign of its result.
  Field field;
  std::vector<Expression> operands;
  std::string label;  ///< As `hist` and `sort=` name it.
  std::string text;   ///< As `trigger` lists it.

 private:
  std::uint64_t compute(const Evaluation& on) const;
};

}  // namespace utracefs::fs
