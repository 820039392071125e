#include "fs/hist/term_parser.h"

#include <algorithm>
#include <array>
#include <utility>

#include "fs/synthetic/synthetic_command.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

using Modifier = Expression::Modifier;
using Operation = Expression::Operation;

constexpr std::array<std::pair<std::string_view, Modifier>, 10> kModifiers{{
    {"hex", Modifier::kHex},
    {"sym", Modifier::kSym},
    {"sym-offset", Modifier::kSymOffset},
    {"execname", Modifier::kExecname},
    {"syscall", Modifier::kSyscall},
    {"stacktrace", Modifier::kStacktrace},
    {"log2", Modifier::kLog2},
    {"usecs", Modifier::kUsecs},
    {"percent", Modifier::kPercent},
    {"graph", Modifier::kGraph},
}};

Field result_of_type(const char* type, std::size_t size) {
  return {type, "", 0, static_cast<std::uint32_t>(size)};
}

/// Sets the modifier, and leaves its spelling in `term.text`.
Result<void> read_modifier(std::string_view text, std::string_view field, ExpressionRole role,
                           const HistErrors& errors, Expression& term) {
  if (skip_prefix(text, "bucket")) {
    skip_prefix(text, "s");
    term.argument = skip_prefix(text, "=") ? parse_unsigned(text).value_or(0) : 0;
    if (term.argument == 0) return errors.at(text, kBadModifier);
    term.modifier = Modifier::kBuckets;
    term.text = ".buckets=" + std::to_string(term.argument);
    return {};
  }
  const auto* known =
      std::ranges::find_if(kModifiers, [&](const auto& each) { return each.first == text; });
  if (known == kModifiers.end()) return errors.at(text, kBadModifier);
  term.modifier = known->second;
  const bool is_share = term.modifier == Modifier::kPercent || term.modifier == Modifier::kGraph;
  if ((term.modifier == Modifier::kExecname && field != "common_pid") ||
      (is_share && (role == ExpressionRole::kKey || role == ExpressionRole::kVariable))) {
    return errors.at(text, kBadModifier);
  }
  term.in_usecs = term.modifier == Modifier::kUsecs;
  if (term.modifier != Modifier::kStacktrace) term.text = '.' + std::string(text);
  return {};
}

/// Takes the names that every event has without a field for them.
bool read_special(std::string_view name, const Field* own, Expression& term) {
  const auto become = [&](Operation operation, const char* label, Field result) {
    term.operation = operation;
    term.label = label;
    term.field = std::move(result);
    return true;
  };
  const auto is_alias = [&](std::string_view lower, std::string_view upper) {
    return own == nullptr && (name == lower || name == upper);
  };
  if (name == "hitcount") return become(Operation::kHitcount, "hitcount", result_of_type("u64", 8));
  if (name == "common_timestamp") {
    return become(Operation::kTimestamp, "common_timestamp", result_of_type("u64", 8));
  }
  if (name == "common_cpu" || is_alias("cpu", "CPU")) {
    return become(Operation::kCpu, "common_cpu", result_of_type("unsigned int", 4));
  }
  if (name == "common_stacktrace" || is_alias("stacktrace", "STACKTRACE")) {
    term.type = Expression::Type::kStack;
    return become(Operation::kCallStack, "common_stacktrace",
                  result_of_type("unsigned long[]", kKeptFrames * sizeof(std::uint64_t)));
  }
  return false;
}

Result<void> read_own_field(const Field& field, Expression& term) {
  term.label = field.name;
  term.field = field;
  if (is_stack_field(field)) {
    term.type = Expression::Type::kStack;
  } else if (field.kind == Field::Kind::kFixedString) {
    term.type = Expression::Type::kString;
  } else if (field.kind == Field::Kind::kDynamicString) {
    term.type = Expression::Type::kString;
    term.field.size = kStringRoom;
  } else if (field.size != 1 && field.size != 2 && field.size != 4 && field.size != 8) {
    return Error{ENOMEM, {}};  // Linux's answer to an array of an odd size.
  }
  return {};
}

Result<Expression> parse_field(HistDraft& draft, std::string_view text, ExpressionRole role) {
  const auto [name, modifier] = cut(text, ".");
  Expression term;
  if (modifier) UTRACEFS_TRY(read_modifier(*modifier, name, role, draft.errors, term));
  const Field* field = draft.file.event().format().find(name);
  if (!read_special(name, field, term)) {
    if (field == nullptr || field->size == 0) return draft.errors.at(name, "Couldn't find field");
    if (field->is_float) return draft.errors.at(name, "A histogram takes no floating-point field");
    UTRACEFS_TRY(read_own_field(*field, term));
  }
  if (term.modifier == Modifier::kStacktrace && !is_stack_field(term.field)) {
    return draft.errors.at(text, kBadModifier);
  }
  if (term.operation == Operation::kTimestamp && term.in_usecs) {
    draft.plan.timestamps_in_usecs = true;
  }
  term.text.insert(0, term.label);
  return term;
}

bool is_variable_name(std::string_view text) { return text.size() > 1 && text[0] == '$'; }

/// Within one command, a variable that only renames a field stands for that field.
std::optional<std::string_view> renamed_field(const HistCommand& command, std::string_view name) {
  for (const auto& [variable, expression] : command.assignments) {
    if (variable == name && !is_variable_name(expression) &&
        find_operator(expression, "+-*/") == std::string_view::npos) {
      return expression;
    }
  }
  return std::nullopt;
}

}  // namespace

std::size_t find_operator(std::string_view text, std::string_view signs) {
  for (std::size_t at = text.size(); at-- > 0;) {
    if (signs.find(text[at]) == std::string_view::npos) continue;
    if (!text.substr(0, at).ends_with(".sym") || !text.substr(at).starts_with("-offset")) return at;
  }
  return std::string_view::npos;
}

Expression constant_expression(std::uint64_t value) {
  Expression constant;
  constant.operation = Operation::kConstant;
  constant.argument = value;
  constant.field = result_of_type("u64", sizeof value);
  constant.text = std::to_string(value);
  return constant;
}

Result<Expression> parse_term(HistDraft& draft, std::string_view text, ExpressionRole role) {
  if (!text.empty() && is_digit(text[0])) {
    const auto value = parse_unsigned(text);
    if (!value) return draft.errors.at(text, "Expecting numeric literal");
    return constant_expression(*value);
  }
  const QualifiedName qualified(text);
  if (is_variable_name(qualified.name)) {
    const std::string_view name = qualified.name.substr(1);
    const auto field = renamed_field(draft.command, name);
    if (field && qualified.may_be_in(draft.file.event())) return parse_field(draft, *field, role);
    if (auto reference = refer_to_variable(draft, qualified.event, name)) {
      return *std::move(reference);
    }
    draft.errors.note(draft.errors.at(name, "Couldn't find variable"));
  }
  return parse_field(draft, qualified.name, role);
}

}  // namespace utracefs::fs
