#include "fs/hist/expression.h"

#include <algorithm>
#include <bit>

namespace utracefs::fs {

std::uint64_t Expression::compute(const Evaluation& on) const {
  std::uint64_t result = 0;
  switch (operation) {
    case Operation::kField:
      result = on.record.number(field);
      break;
    case Operation::kHitcount:
      result = 1;
      break;
    case Operation::kTimestamp:
      result = on.timestamp;
      break;
    case Operation::kCpu:
      result = on.record.cpu;
      break;
    case Operation::kCallStack:
    case Operation::kComm:
      break;
    case Operation::kConstant:
      return argument;
    case Operation::kVariable:
      return on.variables[argument].number;
    case Operation::kNegate:
      return 0 - operands[0].number(on);
    case Operation::kAdd:
      return operands[0].number(on) + operands[1].number(on);
    case Operation::kSubtract:
      return operands[0].number(on) - operands[1].number(on);
    case Operation::kMultiply:
      return operands[0].number(on) * operands[1].number(on);
    case Operation::kDivide: {
      const std::uint64_t divisor = operands[1].number(on);
      return divisor == 0 ? ~std::uint64_t{0} : operands[0].number(on) / divisor;
    }
  }
  if (modifier == Modifier::kLog2) return result == 0 ? 0 : std::bit_width(result - 1);
  if (modifier == Modifier::kBuckets) return result - (result % argument);
  return result;
}

bool Expression::uses(Operation wanted) const {
  return operation == wanted ||
         std::ranges::any_of(operands, [&](const Expression& each) { return each.uses(wanted); });
}

FieldValue Expression::value(const Evaluation& on) const {
  if (type == Type::kNumber) return {number(on), {}};
  if (operation == Operation::kVariable) return on.variables[argument];
  if (operation == Operation::kComm) return {0, on.record.comm};
  if (operation == Operation::kCallStack) {
    const auto frames = on.record.stack.first(std::min(on.record.stack.size(), kKeptFrames));
    return {0, {reinterpret_cast<const char*>(frames.data()), frames.size_bytes()}};
  }
  return {0, type == Type::kStack ? stack_bytes(on.record, field) : on.record.string(field)};
}

}  // namespace utracefs::fs
