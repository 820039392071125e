#include "daemon/parse/probe_text.h"

#include <algorithm>
#include <array>

#include "fs/text/scan.h"

namespace utracefs::cli {
namespace {

constexpr std::string_view kReturnSuffix = "%return";
constexpr std::string_view kOperatorWord = "operator";
/// Leaves room for `__return` and a number in an event's name.
constexpr std::size_t kLongestEventStem = 48;

/// The length of `operator<<`, `operator()` or `operator new[]` at `at`, or 0.
std::size_t operator_length(std::string_view text, std::size_t at) {
  if (at != 0 && fs::is_name_character(text[at - 1])) return 0;
  std::string_view rest = text.substr(at);
  if (!fs::skip_prefix(rest, kOperatorWord)) return 0;
  if (fs::skip_prefix(rest, " new") || fs::skip_prefix(rest, " delete")) {
    fs::skip_prefix(rest, "[]");
  } else if (!fs::skip_prefix(rest, "()") && !fs::skip_prefix(rest, "[]")) {
    std::size_t size = std::min(rest.find_first_not_of("<>=!+-*/%^&|~,"), rest.find(kReturnSuffix));
    size = std::min(size, rest.size());
    // A conversion, such as `operator unsigned long() const`, has a type there.
    if (size == 0 && rest.starts_with(' ') && at != 0 && text[at - 1] == ':') {
      size = std::min(rest.find("()"), rest.size());
    }
    if (size == 0) return 0;
    rest.remove_prefix(size);
  }
  return text.size() - at - rest.size();
}

/// `text` with a `_` for each character of an operator's name, and for each one in quotes,
/// parentheses or angle brackets. What remains gives the text its structure.
std::string outline_of(std::string_view text) {
  std::string outline(text);
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (const std::size_t length = is_quoted ? 0 : operator_length(text, at); length != 0) {
      outline.replace(at, length, length, '_');
      at += length - 1;
      continue;
    }
    const char c = text[at];
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted && depth > 0 && (c == ')' || c == '>')) --depth;
    if ((is_quoted && c != '"') || depth > 0) outline[at] = '_';
    if (!is_quoted && (c == '(' || c == '<')) ++depth;
  }
  for (std::size_t at = 0; (at = outline.find("[abi:", at)) != std::string::npos;) {
    const std::size_t length = std::min(outline.find(']', at), outline.size() - 1) + 1 - at;
    outline.replace(at, length, length, '_');
  }
  return outline;
}

/// A location ends at the first space that no C++ name accounts for.
std::size_t location_length(std::string_view text) {
  constexpr std::array<std::string_view, 4> kQualifiers = {" const", " volatile", " &&", " &"};
  const std::string outline = outline_of(text);
  std::size_t end = std::min(outline.find_first_of(fs::kSpaces), text.size());
  if (end == 0 || text[end - 1] != ')') return end;
  for (const std::string_view qualifier : kQualifiers) {
    std::string_view rest = text.substr(end);
    if (!fs::skip_prefix(rest, qualifier)) continue;
    if (rest.empty() || rest.find_first_of(" %+") == 0) end += qualifier.size();
  }
  return std::min(outline.find_first_of(fs::kSpaces, end), text.size());
}

/// Where the first colon is that is not half of a `::`.
std::size_t module_end(std::string_view outline) {
  const std::size_t colon = outline.find(':');
  return colon == std::string_view::npos || outline.substr(colon).starts_with("::")
             ? std::string_view::npos
             : colon;
}

}  // namespace

LocationText parse_location_text(std::string_view text) {
  LocationText location;
  std::string outline = outline_of(text);
  if (const std::size_t colon = module_end(outline); colon != std::string::npos && colon != 0) {
    location.module = text.substr(0, colon);
    text.remove_prefix(colon + 1);
    outline.erase(0, colon + 1);
  }
  const std::size_t end = std::min(outline.find_first_of("+%"), text.size());
  location.suffix = text.substr(end);
  text = text.substr(0, end);
  location.is_quoted = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  location.name = location.is_quoted ? text.substr(1, text.size() - 2) : text;
  if (!location.module.empty() && module_end(outline.substr(0, end)) != std::string::npos) {
    // In MODULE:FILE:NAME, only NAME may get quotes.
    const LocationText inner = parse_location_text(text);
    if (!inner.module.empty() && inner.is_cpp_name()) {
      return {location.module + ':' + inner.module, inner.name, location.suffix, inner.is_quoted};
    }
  }
  return location;
}

bool LocationText::is_cpp_name() const {
  if (name.empty() || fs::is_digit(name.front())) return false;
  return is_quoted || name.find("::") != std::string::npos || outline_of(name) != name;
}

bool LocationText::is_pattern() const {
  return !is_quoted && outline_of(name).find_first_of("*?[") != std::string::npos;
}

std::string LocationText::text() const {
  const char* quote = is_quoted ? "\"" : "";
  return module + (module.empty() ? "" : ":") + quote + name + quote + suffix;
}

std::string LocationText::text_for_definition() const {
  return LocationText{module, name, suffix, is_cpp_name()}.text();
}

std::string LocationText::glob() const {
  const std::string outline = outline_of(name);
  const bool is_literal = is_cpp_name() && !is_pattern();
  std::string glob;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const char c = name[at];
    const bool is_wild = c == '*' || c == '?' || c == '[';
    if (fs::is_space(c) || (c == ':' && outline[at] != ':')) {
      glob += '?';
    } else if (is_wild && is_literal) {
      glob += {'[', c, ']'};
    } else {
      glob += c;
    }
  }
  return glob;
}

ProbeText parse_probe_text(std::string_view text) {
  text = fs::trim(text);
  const std::size_t length = location_length(text);
  ProbeText probe = {parse_location_text(text.substr(0, length)), {}, {}};
  for (const std::string_view word : fs::split_words(text.substr(length))) {
    if (word == "if" && word.end() != text.end()) {
      probe.filter = fs::trim({word.end(), text.end()});
      break;
    }
    probe.arguments.append(" ").append(word);
  }
  return probe;
}

std::string ProbeText::text() const {
  return location.text() + arguments + (filter.empty() ? "" : " if " + filter);
}

std::size_t ProbeText::column_in_text(std::size_t column) const {
  if (location.is_quoted || !location.is_cpp_name()) return column;
  const std::size_t open = location.name_column();
  const std::size_t close = open + 1 + location.name.size();
  return column - static_cast<std::size_t>(column > open) -
         static_cast<std::size_t>(column > close);
}

std::string ProbeText::event_name() const {
  const bool is_number = !location.name.empty() && fs::is_digit(location.name.front());
  const std::string source =
      is_number ? location.module.substr(location.module.rfind('/') + 1) + ':' + location.name
                : location.name.substr(0, outline_of(location.name).find('(', 1));
  std::string name;
  for (const char c : source) {
    if (fs::is_name_character(c)) {
      name += c;
    } else if (!name.empty() && !name.ends_with('_')) {
      name += '_';
    }
  }
  name.resize(std::min(name.find_last_not_of('_') + 1, kLongestEventStem));
  if (name.empty() || fs::is_digit(name.front())) name.insert(0, name.empty() ? "probe" : "at_");
  return name + (location.suffix.ends_with(kReturnSuffix) ? "__return" : "");
}

}  // namespace utracefs::cli
