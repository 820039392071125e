#include "daemon/format/text.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <charconv>

namespace utracefs::cli {
namespace {

/// Controls, line separators, marks that reorder a line, and what XML forbids.
bool is_harmful(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || (code >= 0xd800 && code <= 0xdfff) ||
         code == 0xfffe || code == 0xffff || code > 0x10ffff;
}

/// The length of the character that starts `bytes`, or 0 if it is harmful or not UTF-8.
std::size_t harmless_length(std::string_view bytes) {
  constexpr std::array<char32_t, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<std::uint8_t>(bytes.front());
  const std::size_t length = std::countl_one(first);
  if (length == 0) return is_harmful(first) ? 0 : 1;
  if (length == 1 || length >= kLeastOfLength.size() || length > bytes.size()) return 0;
  char32_t code = first & (0x7fU >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  return code < kLeastOfLength[length] || is_harmful(code) ? 0 : length;
}

}  // namespace

std::string unescaped(std::string_view text) {
  std::string bytes;
  for (std::size_t at = 0; (at = text.find("\\x")) != std::string_view::npos;) {
    const std::string_view digits = text.substr(at + 2, 2);
    std::uint8_t byte = 0;
    const bool is_escape =
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() == 2;
    bytes.append(text.substr(0, at)) += is_escape ? static_cast<char>(byte) : '\\';
    text.remove_prefix(at + (is_escape ? 4 : 1));
  }
  return bytes.append(text);
}

std::string displayable(std::string_view bytes, std::string_view also) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = harmless_length(bytes);
    if (length == 0 || also.find(bytes.front()) != std::string_view::npos) {
      text += fmt::format("\\x{:02x}", static_cast<std::uint8_t>(bytes.front()));
      bytes.remove_prefix(1);
    } else {
      text += bytes.substr(0, length);
      bytes.remove_prefix(length);
    }
  }
  return text;
}

std::string duration_text(std::uint64_t nanoseconds) {
  if (nanoseconds < 1000) return fmt::format("{} ns", nanoseconds);
  constexpr std::array kUnits = {"us", "ms", "s"};
  std::size_t unit = 0;
  double value = static_cast<double>(nanoseconds) / 1000;
  for (; value >= 999.5 && unit + 1 < kUnits.size(); ++unit) value /= 1000;
  const int decimals = static_cast<int>(value < 9.995) + static_cast<int>(value < 99.95);
  return fmt::format("{:.{}f} {}", value, decimals, kUnits.at(unit));
}

std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text,
                                                       std::chrono::nanoseconds unit) {
  using namespace std::chrono_literals;
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string_view suffix(end, text.end());
  if (suffix == "ns") {
    unit = 1ns;
  } else if (suffix == "us") {
    unit = 1us;
  } else if (suffix == "ms") {
    unit = 1ms;
  } else if (suffix == "s") {
    unit = 1s;
  } else if (!suffix.empty()) {
    return std::nullopt;
  }
  const bool is_in_range = number >= 0 && number * unit < std::chrono::years(1);
  if (error != std::errc() || !is_in_range) return std::nullopt;
  return std::chrono::round<std::chrono::nanoseconds>(number * unit);
}

std::string count_text(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string count_text(std::uint64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count_text(count), noun, count == 1 ? "" : plural);
}

double percentage(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace utracefs::cli
