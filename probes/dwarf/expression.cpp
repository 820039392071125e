#include "probes/dwarf/expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

namespace utracefs::probes {
namespace {

std::string_view take_identifier(std::string_view& text) {
  const auto* end = std::ranges::find_if_not(
      text, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
  const std::string_view name(text.begin(), end);
  text.remove_prefix(name.size());
  return name;
}

bool take_token(std::string_view& text, std::string_view token) {
  if (!text.starts_with(token)) return false;
  text.remove_prefix(token.size());
  return true;
}

}  // namespace

std::string Expression::field_name() const {
  std::string name = variable.substr(variable.find_last_of(":$") + 1);
  for (const Access& access : accesses) {
    if (access.kind == Access::Kind::kIndex) {
      name += '_' + std::to_string(access.index);
    } else {
      // The members of Rust's tuples are numbers.
      const bool is_number = std::isdigit(static_cast<unsigned char>(access.member[0])) != 0;
      name = is_number ? fmt::format("{}_{}", name, access.member) : access.member;
    }
  }
  return name;
}

Result<Expression> parse_expression(std::string_view text) {
  using Kind = Expression::Access::Kind;
  std::string_view rest = text;
  const auto error = [&](const char* message) {
    return Error{EINVAL, message, Cause::kOther, static_cast<int>(text.size() - rest.size())};
  };
  Expression expression;
  if (!take_token(rest, "$")) take_token(rest, "::");
  do {
    if (take_identifier(rest).empty()) return error("A variable's name is missing");
  } while (take_token(rest, "::"));
  expression.variable = text.substr(0, text.size() - rest.size());

  while (!rest.empty()) {
    if (expression.accesses.size() == Expression::kMaxAccesses) {
      return error("Dereference is too much nested");
    }
    Expression::Access& access = expression.accesses.emplace_back();
    if (take_token(rest, "[")) {
      access.kind = Kind::kIndex;
      std::uint32_t index = 0;
      const auto [end, failure] = std::from_chars(rest.begin(), rest.end(), index);
      if (failure != std::errc()) return error("An index must be a decimal number");
      access.index = index;
      rest = {end, rest.end()};
      if (!take_token(rest, "]")) return error("Array is not closed");
      continue;
    }
    if (take_token(rest, "->")) {
      access.kind = Kind::kArrow;
    } else if (!take_token(rest, ".")) {
      return error("Only ->, . or [ may follow a variable");
    }
    access.member = take_identifier(rest);
    if (access.member.empty()) return error("A member's name is missing");
  }
  return expression;
}

}  // namespace utracefs::probes
