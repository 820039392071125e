#include "fs/text/symbol_printer.h"

#include <fmt/core.h>

#include "fs/text/escape.h"
#include "probes/elf/demangle.h"

namespace utracefs::fs {

void SymbolPrinter::name(std::uint64_t address, std::string& out) {
  const Text& text = look_up(address);
  if (text.full.empty()) {
    TextWriter(out).hex(address);
    return;
  }
  out.append(text.full, 0, text.name_size).append(text.full, text.module_at);
}

void SymbolPrinter::name_and_offset(std::uint64_t address, std::string& out) {
  const Text& text = look_up(address);
  if (text.full.empty()) {
    TextWriter(out).hex(address);
  } else {
    out += text.full;
  }
}

void SymbolPrinter::location(std::uint64_t address, Style style, TextWriter& out) {
  const Text& text = look_up(address);
  if (text.full.empty()) {
    out.put(address == 0 ? "0" : fmt::format("0x{:08x}", address));
  } else {
    out.put({text.full.data(), style.offset ? text.full.size() : text.name_size});
  }
  if (style.address && address != 0) out.put(fmt::format(" <{:016x}>", address));
}

const SymbolPrinter::Text& SymbolPrinter::look_up(std::uint64_t address) {
  auto*& recent = recent_[(address ^ address >> 6) % recent_.size()];
  if (recent != nullptr && recent->first == address) return recent->second;
  const auto [entry, is_new] = known_.try_emplace(address);
  recent = &*entry;
  Text& text = entry->second;
  if (!is_new) return text;
  if (const auto symbol = symbols_.find({address})) {
    const auto shown = [this](std::string_view name) {
      return escapes ? escaped_name(name) : std::string(name);
    };
    const bool has_alias = aliases != nullptr && aliases->contains(symbol->address.value);
    const std::string_view name = has_alias ? aliases->at(symbol->address.value) : symbol->name;
    const std::string readable = demangles ? probes::qualified_name(probes::demangle(name)) : "";
    text.full = shown(readable.empty() ? name : readable);
    text.name_size = text.full.size();
    text.full += fmt::format("+0x{:x}/0x{:x}", address - symbol->address.value, symbol->size);
    text.module_at = text.full.size();
    if (!symbol->module.empty()) text.full += fmt::format(" [{}]", shown(symbol->module));
  }
  return text;
}

}  // namespace utracefs::fs
