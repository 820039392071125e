#pragma once

#include <cstdint>
#include <string_view>

#include "fs/hist/variable_finder.h"

namespace utracefs::fs {

inline constexpr const char* kBadModifier = "Invalid field modifier";

/// Where an expression stands, which decides the modifiers that it may have.
enum class ExpressionRole : std::uint8_t { kKey, kValue, kVariable, kOperand };

/// Reads a number, a `$VARIABLE` or a `FIELD[.MODIFIER]`.
Result<Expression> parse_term(HistDraft& draft, std::string_view text, ExpressionRole role);

Expression constant_expression(std::uint64_t value);

/// The last place in `text` of one of the operators in `signs`, or npos.
std::size_t find_operator(std::string_view text, std::string_view signs);

}  // namespace utracefs::fs
