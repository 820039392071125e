#include "fs/output/symbol_lists.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "probes/base/text.h"
#include "probes/kernel/addresses.h"

namespace utracefs::fs {
namespace {

void append_symbol_line(const probes::SymbolInfo& symbol, char separator, std::string& text) {
  text += printable(symbol.name);
  if (!symbol.module.empty()) text += fmt::format("{}[{}]", separator, printable(symbol.module));
  text += '\n';
}

bool is_code(const probes::SymbolInfo& symbol) {
  return std::string_view("TtWwi").find(symbol.type) != std::string_view::npos;
}

}  // namespace

// The format has no sizes, so tools give an address the name before it. Where stripped code may
// follow a function or a module, a line says that it has ended.
std::string kallsyms_lines(const probes::SymbolMap& symbols) {
  constexpr std::uint64_t kFunctionAlignment = 16;
  std::string text;
  std::string module;
  std::uint64_t last_start = 0;
  std::uint64_t end = 0;
  bool after_function = false;
  const auto mark_end = [&] {
    if (end != 0) text += fmt::format("{:016x} ? unknown\n", std::exchange(end, 0));
  };
  symbols.for_each([&](const probes::SymbolInfo& symbol) {
    const std::uint64_t start = symbol.address.value;
    const bool new_module = symbol.module != module || start < last_start;
    if (new_module || (after_function && start >= end + kFunctionAlignment)) mark_end();
    module = symbol.module;
    last_start = start;
    after_function = is_code(symbol) && symbol.size != 0;
    end = std::max(end, start + std::max<std::uint64_t>(symbol.size, 1));
    text += fmt::format("{:016x} {} ", start, symbol.type);
    append_symbol_line(symbol, '\t', text);
  });
  mark_end();
  return text;
}

bool is_cold_part(std::string_view symbol) {
  return symbol.ends_with(".cold") || symbol.find(".cold.") != std::string_view::npos;
}

std::string function_lines(const probes::SymbolMap& symbols) {
  std::string text;
  symbols.for_each([&text](const probes::SymbolInfo& symbol) {
    // The function tracers have only the agent's probes.
    if (!probes::kernel::is_agents_address(symbol.address.value)) return;
    if (!is_code(symbol) || symbol.name == "_text" || is_cold_part(symbol.name)) return;
    append_symbol_line(symbol, ' ', text);
  });
  return text;
}

}  // namespace utracefs::fs
