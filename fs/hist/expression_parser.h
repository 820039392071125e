#pragma once

#include <string_view>

#include "fs/hist/term_parser.h"

namespace utracefs::fs {

/// Reads terms joined by up to three of `+ - * /` and `-(...)`, and folds constants.
Result<Expression> parse_expression(HistDraft& draft, std::string_view text, ExpressionRole role);

}  // namespace utracefs::fs
