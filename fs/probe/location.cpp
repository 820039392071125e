#include "fs/probe/location.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "fs/text/hidden_bytes.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

constexpr std::string_view kPatternCharacters = "*?[";

bool needs_quotes(std::string_view name) {
  return name.find_first_of(":+-%*?[") != std::string_view::npos || parse_unsigned(name) ||
         std::ranges::any_of(name, is_space);
}

bool is_source_file(std::string_view name) {
  static constexpr std::array<std::string_view, 16> kEndings = {
      ".c", ".h",   ".cc",  ".hh",  ".cpp", ".hpp", ".cxx", ".hxx",
      ".C", ".tcc", ".inc", ".inl", ".rs",  ".S",   ".y",   ".l"};
  constexpr std::size_t kLongestEnding = 4;
  const std::string_view end = name.substr(name.size() - std::min(name.size(), kLongestEnding));
  const std::size_t dot = end.rfind('.');
  return dot != std::string_view::npos && std::ranges::count(kEndings, end.substr(dot)) != 0;
}

/// Takes `SCOPE:` off the front of `text`. The colons of a C++ name are no such thing.
std::string_view take_scope(std::string_view& text) {
  const auto [scope, tail] = cut(text, ":");
  if (!tail || tail->starts_with(':') || scope.find('"') != std::string_view::npos) return {};
  if (!scope.empty()) text = *tail;
  return scope;
}

Result<ParsedLocation> parse_marker_location(const CommandLine& line, std::string_view word) {
  WrittenLocation location;
  location.kind = WrittenLocation::Kind::kMarker;
  std::string_view rest = word;
  location.module = take_scope(rest);
  location.scope = take_scope(rest);
  location.name = rest;
  if (location.scope.empty() || rest.empty() || rest.find_first_of(":%\"") != rest.npos ||
      find_hidden_bytes(word)) {
    return line.error(word, "A marker is named as MODULE:PROVIDER:NAME");
  }
  return ParsedLocation{std::move(location)};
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
    location.scope = take_scope(rest);
    const bool is_line = !rest.empty() && is_digit(rest.front());
    if (location.scope.empty() && is_source_file(module) && (is_line || !location.has_path())) {
      location.scope = std::exchange(location.module, {});
    }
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

  if (const auto number = parse_unsigned(rest, 10);
      !is_quoted && !location.scope.empty() && number) {
    if (*number == 0 || *number > INT32_MAX) return bad_location();
    location.kind = WrittenLocation::Kind::kLine;
    location.line = static_cast<std::uint32_t>(*number);
    return ParsedLocation{std::move(location), *on_return};
  }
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
  const bool is_pattern = location.kind == WrittenLocation::Kind::kPattern;
  if (location.name.empty() || (is_pattern && location.has_path())) return bad_location();
  if (!location.scope.empty() && (is_pattern || !rest.empty())) {
    return line.error(word, "FILE:FUNCTION takes neither a pattern nor an offset");
  }
  const bool is_scoped = !is_pattern && location.name.find("::") != std::string::npos;
  if ((is_quoted || is_scoped || !location.scope.empty()) && rest.empty()) {
    location.kind = WrittenLocation::Kind::kFunction;
  }
  return ParsedLocation{std::move(location), *on_return};
}

}  // namespace

std::string WrittenLocation::text() const {
  if (kind == Kind::kAddress) return fmt::format("0x{:016x}", offset);
  if (kind == Kind::kFile) {
    return counter_offset == 0 ? fmt::format("{}:0x{:016x}", name, offset)
                               : fmt::format("{}:0x{:016x}(0x{:x})", name, offset, counter_offset);
  }
  std::string text = module.empty() ? "" : module + ':';
  if (!scope.empty()) text += scope + ':';
  if (kind == Kind::kLine) return text + std::to_string(line);
  if (kind == Kind::kMarker || kind == Kind::kPattern) {
    return text + name + (offset != 0 ? '+' + std::to_string(offset) : "");
  }
  const bool means_copies = kind == Kind::kFunction && scope.empty();
  const bool is_quoted = means_copies || needs_quotes(name) || name.find('/') != std::string::npos;
  text += is_quoted ? '"' + name + '"' : name;
  // Quotes without an offset would take in the function's copies.
  if (offset != 0 || (is_quoted && kind == Kind::kSymbol)) text += '+' + std::to_string(offset);
  return text;
}

bool names_a_file(std::string_view word) {
  const std::string_view unquoted = cut(word, "\"").head;
  const std::size_t last = word.rfind(':');
  if (unquoted.find('/') == std::string_view::npos || last == std::string_view::npos) return false;
  const bool has_name = last + 1 < word.size() && !is_digit(word[last + 1]);
  return !has_name && !is_source_file(word.substr(0, last));
}

std::string_view path_in(std::string_view word) {
  if (!names_a_file(word)) {
    const auto [module, tail] = cut(word, ":");
    const bool is_path =
        tail && !module.starts_with('"') && module.find('/') != std::string_view::npos;
    return is_path && !(is_source_file(module) && parse_unsigned(*tail, 10)) ? module
                                                                             : std::string_view();
  }
  const std::size_t colon = word.rfind(':');
  if (colon == std::string_view::npos || colon + 1 == word.size()) return {};
  const std::string_view path = word.substr(0, colon);
  const bool is_path = is_digit(word[colon + 1]) && path.find('/') != std::string_view::npos;
  return is_path ? path : std::string_view();
}

Result<ParsedLocation> parse_location(const CommandLine& line) {
  const std::string_view word = line.word(1);
  if (line.word(0).starts_with('t')) return parse_marker_location(line, word);
  return names_a_file(word) ? parse_file_location(line, word) : parse_symbol_location(line, word);
}

}  // namespace utracefs::fs
