#pragma once

#include <string>

#include "probes/symbol_map.h"

namespace utracefs::fs {

/// The content of `utracefs/kallsyms`.
std::string kallsyms_lines(const probes::SymbolMap& symbols);
/// The content of `available_filter_functions`.
std::string function_lines(const probes::SymbolMap& symbols);

}  // namespace utracefs::fs
