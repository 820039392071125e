#include "probes/arch/x86_64/operand.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "probes/arch/x86_64/convention.h"

namespace utracefs::probes {
namespace {

std::optional<std::uint64_t> operand_number(std::string_view text) {
  const bool is_hex = text.starts_with("0x");
  if (is_hex) text.remove_prefix(2);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, is_hex ? 16 : 10);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

/// A general register of any width, but not a high byte.
std::optional<Register> operand_register(std::string_view name) {
  static constexpr std::array<std::array<std::string_view, 4>, 8> kOldNames = {{
      {"%rax", "%eax", "%ax", "%al"},
      {"%rdx", "%edx", "%dx", "%dl"},
      {"%rcx", "%ecx", "%cx", "%cl"},
      {"%rbx", "%ebx", "%bx", "%bl"},
      {"%rsi", "%esi", "%si", "%sil"},
      {"%rdi", "%edi", "%di", "%dil"},
      {"%rbp", "%ebp", "%bp", "%bpl"},
      {"%rsp", "%esp", "%sp", "%spl"},
  }};
  for (std::size_t i = 0; i < kOldNames.size(); ++i) {
    if (std::ranges::count(kOldNames[i], name) != 0) return static_cast<Register>(i);
  }
  if (!name.starts_with("%r")) return std::nullopt;
  if (std::string_view("dwb").find(name.back()) != std::string_view::npos) name.remove_suffix(1);
  const auto number = operand_number(name.substr(2));
  if (!number || *number < 8 || *number > 15) return std::nullopt;
  return static_cast<Register>(*number);
}

/// A sum of numbers and at most one symbol.
bool parse_operand_sum(std::string_view text, Operand& operand) {
  std::uint64_t sum = 0;
  while (!text.empty()) {
    const bool negative = text.front() == '-';
    if (negative || text.front() == '+') text.remove_prefix(1);
    const std::string_view term = text.substr(0, text.find_first_of("+-"));
    text.remove_prefix(term.size());
    if (const auto number = operand_number(term)) {
      sum += negative ? -*number : *number;
    } else if (negative || term.empty() || !operand.symbol.empty() ||
               term.find_first_of("%:@") != std::string_view::npos) {
      return false;
    } else {
      operand.symbol = term;
    }
  }
  operand.displacement = static_cast<std::int64_t>(sum);
  return true;
}

/// `BASE[,INDEX[,SCALE]]`.
bool parse_operand_registers(std::string_view text, Operand& operand) {
  if (text == "%rip") return !operand.symbol.empty();
  std::array<std::string_view, 3> parts;
  for (std::string_view& part : parts) {
    part = text.substr(0, text.find(','));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
  }
  operand.base = operand_register(parts[0]);
  operand.index = operand_register(parts[1]);
  operand.scale = parts[2].empty() ? 1 : operand_number(parts[2]).value_or(0);
  return text.empty() && operand.scale != 0 && parts[0].empty() != operand.base.has_value() &&
         parts[1].empty() != operand.index.has_value();
}

}  // namespace

std::optional<Operand> parse_operand(std::string_view text) {
  Operand operand;
  bool valid = false;
  if (text.starts_with("%xmm")) {
    const auto number = operand_number(text.substr(4));
    valid = number && *number < convention::kVectorRegisters;
    operand.vector = number;
  } else if (text.starts_with('%')) {
    const bool is_high_byte = text.size() == 3 && text.back() == 'h';
    operand.shift = is_high_byte ? 8 : 0;
    operand.base = operand_register(is_high_byte ? std::string{'%', text[1], 'l'} : text);
    valid = operand.base.has_value();
  } else if (text.starts_with('$')) {
    valid = text.size() > 1 && parse_operand_sum(text.substr(1), operand);
  } else if (!text.empty()) {
    operand.in_memory = true;
    const std::size_t open = text.find('(');
    valid = parse_operand_sum(text.substr(0, open), operand) &&
            (open == std::string_view::npos ||
             (text.ends_with(')') &&
              parse_operand_registers(text.substr(open + 1, text.size() - open - 2), operand)));
  }
  return valid ? std::optional(operand) : std::nullopt;
}

}  // namespace utracefs::probes
