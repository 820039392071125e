#include "fs/probe/location.h"

#include <fmt/core.h>

#include <algorithm>

#include "fs/text/hidden_bytes.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

constexpr std::string_view kPatternCharacters = "*?[";

bool needs_quotes(std::string_view name) {
  return name.find_first_of(":+-%*?[") != std::string_view::npos || parse_unsigned(name) ||
         std::ranges::any_of(name, is_space);
}

/// Takes `%return` off the end of `text`.
Result<bool> take_return_suffix(const CommandLine& line, std::string_view& text) {
  const std::size_t at = text.find('%');
  if (at == std::string_view::npos) return false;
  if (text.substr(at) != "%return") {
    return line.error(text.substr(at), "Invalid probed address suffix");
  }
  text = text.substr(0, at);
  return true;
}

Result<ParsedLocation> parse_file_location(const CommandLine& line, std::string_view word) {
  WrittenLocation location;
  location.kind = WrittenLocation::Kind::kFile;
  location.name = path_in(word);
  if (location.name.empty()) return Error{};

  auto [offset_text, counter] = cut(word.substr(location.name.size() + 1), "(");
  if (counter) {
    const auto [digits, suffix] = cut(*counter, ")");
    if (!suffix) {
      return line.error(digits.substr(digits.size()), "Reference counter brace is not closed");
    }
    if (!suffix->empty()) return line.error(*suffix, "Reference counter has wrong suffix");
    const auto counter_offset = parse_unsigned(digits);
    if (!counter_offset) return line.error(digits, "Invalid reference counter offset");
    location.counter_offset = *counter_offset;
  }
  const Result<bool> on_return = take_return_suffix(line, offset_text);
  UTRACEFS_TRY(on_return);
  const auto offset = parse_unsigned(offset_text);
  if (!offset) return line.error(offset_text, "Invalid uprobe offset");
  location.offset = *offset;
  return ParsedLocation{std::move(location), *on_return};
}

Result<ParsedLocation> parse_symbol_location(const CommandLine& line, std::string_view word) {
  const auto bad_location = [&] { return line.error(word, kBadLocationMessage); };
  // Else a probe that names its module would wait for ever for a symbol that only looks right.
  if (find_hidden_bytes(word)) return bad_location();
  WrittenLocation location;
  std::string_view rest = word;
  if (const auto [module, tail] = cut(rest, ":"); tail && !rest.starts_with('"')) {
    if (module.empty() || module.find('"') != std::string_view::npos) return bad_location();
    location.module = module;
    rest = *tail;
  }
  const bool is_quoted = skip_prefix(rest, "\"");
  if (is_quoted) {
    const auto [name, tail] = cut(rest, "\"");
    if (!tail) return bad_location();
    location.name = name;
    rest = *tail;
  }
  const Result<bool> on_return = take_return_suffix(line, rest);
  UTRACEFS_TRY(on_return);

  if (!is_quoted) {
    if (const auto address = parse_unsigned(rest); address && location.module.empty()) {
      return ParsedLocation{{WrittenLocation::Kind::kAddress, {}, {}, *address}, *on_return};
    }
    const bool is_pattern = rest.find_first_of(kPatternCharacters) != std::string_view::npos;
    if (is_pattern) location.kind = WrittenLocation::Kind::kPattern;
    location.name = cut(rest, is_pattern ? "+\"" : "+-\"").head;
    rest.remove_prefix(location.name.size());
  }
  if (!rest.empty()) {
    const auto offset = is_digit(rest.front()) ? std::nullopt : parse_signed(rest);
    if (!offset || *offset < 0 || *offset > UINT32_MAX) return bad_location();
    location.offset = static_cast<std::uint64_t>(*offset);
  }
  if (location.name.empty()) return bad_location();
  return ParsedLocation{std::move(location), *on_return};
}

}  // namespace

std::string WrittenLocation::text() const {
  if (kind == Kind::kAddress) return fmt::format("0x{:016x}", offset);
  if (kind == Kind::kFile) {
    const std::string file = fmt::format("{}:0x{:016x}", name, offset);
    return counter_offset == 0 ? file : fmt::format("{}(0x{:x})", file, counter_offset);
  }
  std::string text = module.empty() ? "" : module + ':';
  const bool is_quoted =
      kind == Kind::kSymbol && (needs_quotes(name) || name.find('/') != std::string::npos);
  text += is_quoted ? '"' + name + '"' : name;
  if (offset != 0) text += '+' + std::to_string(offset);
  return text;
}

bool names_a_file(std::string_view word) {
  const std::string_view unquoted = cut(word, "\"").head;
  return unquoted.find('/') != std::string_view::npos && word.find(':') != std::string_view::npos;
}

std::string_view path_in(std::string_view word) {
  const std::size_t colon = word.rfind(':');
  if (colon == std::string_view::npos || colon + 1 == word.size()) return {};
  const std::string_view path = word.substr(0, colon);
  const bool is_path = is_digit(word[colon + 1]) && path.find('/') != std::string_view::npos;
  return is_path ? path : std::string_view();
}

Result<ParsedLocation> parse_location(const CommandLine& line) {
  const std::string_view word = line.word(1);
  return names_a_file(word) ? parse_file_location(line, word) : parse_symbol_location(line, word);
}

}  // namespace utracefs::fs
