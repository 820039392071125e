#include "fs/hist/hist_columns.h"

#include <fmt/core.h>

#include <limits>

#include "fs/hist/syscall_names.h"
#include "fs/text/escape.h"
#include "fs/text/symbol_printer.h"

namespace utracefs::fs {
namespace {

constexpr std::uint64_t kWholeShare = 10000;
constexpr std::size_t kGraphWidth = 20;

/// In hundredths of a percent. A total that has wrapped around can be less than its part.
std::uint64_t share_of(std::uint64_t part, std::uint64_t whole) {
  if (part >= whole) return part == 0 ? 0 : kWholeShare;
  return static_cast<std::uint64_t>(__uint128_t{part} * kWholeShare / whole);
}

void print_symbol_key(const Expression& part, std::uint64_t address, SymbolPrinter& symbols,
                      std::string& out) {
  const bool has_offset = part.modifier == Expression::Modifier::kSymOffset;
  std::string name;
  if (has_offset) {
    symbols.name_and_offset(address, name);
  } else {
    symbols.name(address, name);
  }
  out += fmt::format("[{:x}] ", address);
  print_padded(name, has_offset ? 55 : 45, out);
}

void print_number_key(const Expression& part, std::uint64_t value, std::string_view comm,
                      SymbolPrinter& symbols, std::string& out) {
  switch (part.modifier) {
    case Expression::Modifier::kHex:
      out += fmt::format("{:x}", value);
      break;
    case Expression::Modifier::kSym:
    case Expression::Modifier::kSymOffset:
      print_symbol_key(part, value, symbols, out);
      break;
    case Expression::Modifier::kExecname:
      print_padded(symbols.escapes ? escaped_name(comm) : comm, 16, out);
      out += fmt::format("[{:10}]", value);
      break;
    case Expression::Modifier::kSyscall:
      out += fmt::format("{:30}[{:3}]", syscall_name(value), value);
      break;
    case Expression::Modifier::kLog2:
      out += fmt::format("~ 2^{:<2}", value);
      break;
    case Expression::Modifier::kBuckets: {
      const std::uint64_t room = std::numeric_limits<std::uint64_t>::max() - value;
      out += fmt::format("~ {}-{}", value, value + std::min(part.argument - 1, room));
      break;
    }
    default:
      out += part.field.is_signed ? fmt::format("{:10}", static_cast<std::int64_t>(value))
                                  : fmt::format("{:10}", value);
  }
}

}  // namespace

void print_padded(std::string_view text, std::size_t width, std::string& out) {
  out.append(text).append(width - std::min(width, text.size()), ' ');
}

void print_key(std::span<const Expression> parts, HistTable::Key key, std::string_view comm,
               SymbolPrinter& symbols, std::string& out) {
  const KeyParts values = decode_key(parts, key);
  bool has_stack = false;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Expression& part = parts[i];
    out.append(i == 0 ? "{ " : ", ").append(part.label);
    if (part.type == Expression::Type::kStack) {
      out += part.operation == Expression::Operation::kField ? ".stacktrace" : ":\n";
      print_frames(values.at(i).bytes, kFrameIndent, symbols, out);
      has_stack = true;
    } else if (part.type == Expression::Type::kString) {
      const std::string_view text = values.at(i).bytes;
      print_padded(symbols.escapes ? '"' + escaped(text, "\"") + '"' : text, 50, out.append(": "));
    } else {
      print_number_key(part, values.at(i).number, comm, symbols, out.append(": "));
    }
  }
  out += has_stack ? "}" : " }";
}

void print_sum(const Expression& value, std::uint64_t sum, ColumnScale scale, std::string& out) {
  out += ' ' + value.label;
  if (value.modifier == Expression::Modifier::kPercent) {
    const std::uint64_t share = share_of(sum, scale.total);
    out += fmt::format(" (%): {:3}.{:02}", share / 100, share % 100);
  } else if (value.modifier == Expression::Modifier::kGraph) {
    const std::string bar(share_of(sum, scale.largest) * kGraphWidth / kWholeShare, '#');
    print_padded(bar, kGraphWidth, out.append(": "));
  } else if (value.modifier == Expression::Modifier::kHex) {
    out += fmt::format(": {:10x}", sum);
  } else {
    out += fmt::format(": {:10}", sum);
  }
}

}  // namespace utracefs::fs
