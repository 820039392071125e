#pragma once

#include <string>
#include <string_view>

#include "probes/symbol_map.h"

namespace utracefs::fs {

/// The content of `utracefs/kallsyms`.
std::string kallsyms_lines(const probes::SymbolMap& symbols);
/// Whether it is the compiler's name for a part of a function that is jumped to, and not called.
bool is_cold_part(std::string_view symbol);
/// The content of `available_filter_functions`.
std::string function_lines(const probes::SymbolMap& symbols);

}  // namespace utracefs::fs
