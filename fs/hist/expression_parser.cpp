#include "fs/hist/expression_parser.h"

#include <utility>

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

constexpr int kMaxOperators = 3;
constexpr const char* kTooManyOperators = "Too many subexpressions (3 max)";

Expression::Operation operation_for(char sign) {
  if (sign == '+') return Expression::Operation::kAdd;
  if (sign == '-') return Expression::Operation::kSubtract;
  return sign == '*' ? Expression::Operation::kMultiply : Expression::Operation::kDivide;
}

/// The result takes its C type and its unit from the first operand.
Expression apply_operator(Expression::Operation operation, std::string text,
                          std::vector<Expression> operands) {
  Expression result;
  result.operation = operation;
  result.field = operands[0].field;
  result.in_usecs = operands[0].in_usecs;
  result.operands = std::move(operands);
  result.label = text;
  result.text = std::move(text);
  return result;
}

bool is_constant(const Expression& expression) {
  return expression.operation == Expression::Operation::kConstant;
}

/// Cuts the text at the operator that is applied last.
class ExpressionParser {
 public:
  explicit ExpressionParser(HistDraft& draft) : draft_(draft) {}

  Result<Expression> parse(std::string_view text, ExpressionRole role) {
    if (operators_ > kMaxOperators) return draft_.errors.at(text, kTooManyOperators);
    std::size_t at = find_operator(text, "+-");
    if (at == std::string_view::npos) at = find_operator(text, "*/");
    if (at == std::string_view::npos) return parse_term(draft_, text, role);
    ++operators_;
    return find_operator(text, "-") == 0 ? parse_negation(text) : parse_binary(text, at);
  }

 private:
  Result<Expression> parse_operand(std::string_view text) {
    Result<Expression> operand = parse(text, ExpressionRole::kOperand);
    if (operand && operand->type != Expression::Type::kNumber) {
      return draft_.errors.at(text, "String type can not be an operand in expression");
    }
    return operand;
  }

  Result<Expression> parse_negation(std::string_view text) {
    if (operators_ > kMaxOperators) return draft_.errors.at(text, kTooManyOperators);
    if (!skip_prefix(text, "-(") || !cut(text, ")").tail) return Error{};
    if (!text.ends_with(')')) {
      return draft_.errors.at(text, "Unary minus not supported in sub-expressions");
    }
    text.remove_suffix(1);
    const Result<Expression> operand = parse_operand(text);
    UTRACEFS_TRY(operand);
    return apply_operator(Expression::Operation::kNegate, "-(" + operand->text + ')', {*operand});
  }

  Result<Expression> parse_binary(std::string_view text, std::size_t at) {
    const std::string_view right_text = text.substr(at + 1);
    if (at == 0 || right_text.empty()) return Error{};
    const Result<Expression> left = parse_operand(text.substr(0, at));
    UTRACEFS_TRY(left);
    const Result<Expression> right = parse_operand(right_text);
    UTRACEFS_TRY(right);
    if (left->in_usecs != right->in_usecs) {
      return draft_.errors.at("", "Timestamp units in expression don't match");
    }
    if (text[at] == '/' && is_constant(*right) && right->argument == 0) {
      return draft_.errors.at(right_text, "Division by zero", EDOM);
    }

    Expression result = apply_operator(operation_for(text[at]), left->text + text[at] + right->text,
                                       {*left, *right});
    for (const Expression& operand : result.operands) {
      if (operand.operation == Expression::Operation::kVariable) {
        draft_.plan.references[operand.argument].consumes = true;
      }
    }
    if (!is_constant(*left) || !is_constant(*right)) return result;
    return constant_expression(result.number({Record{}, 0, {}}));
  }

  HistDraft& draft_;
  int operators_ = 0;
};

}  // namespace

Result<Expression> parse_expression(HistDraft& draft, std::string_view text, ExpressionRole role) {
  return ExpressionParser(draft).parse(text, role);
}

}  // namespace utracefs::fs
