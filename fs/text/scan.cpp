#include "fs/text/scan.h"

#include <algorithm>
#include <bitset>
#include <charconv>
#include <limits>
#include <memory>

namespace utracefs::fs {
namespace {

/// As find_first_of, which makes a call for each character of the text.
std::size_t find_any(std::string_view text, std::string_view wanted) {
  std::bitset<256> set;
  for (const unsigned char c : wanted) set[c] = true;
  const auto found = std::ranges::find_if(text, [&](unsigned char c) { return set[c]; });
  return found == text.end() ? std::string_view::npos : found - text.begin();
}

}  // namespace

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text.front()) &&
         std::all_of(text.begin(), text.end(), is_name_character);
}

std::string_view trim_front(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  return text;
}

std::string_view trim(std::string_view text) {
  text = trim_front(text);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

Cut cut(std::string_view text, std::string_view separators) {
  const std::size_t at =
      separators.size() == 1 ? text.find(separators.front()) : find_any(text, separators);
  if (at == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const auto [head, tail] = cut(text, {&separator, 1});
    pieces.push_back(head);
    if (!tail) return pieces;
    text = *tail;
  }
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trim_front(text); !text.empty(); text = trim_front(text)) {
    words.push_back(cut(text, kSpaces).head);
    text.remove_prefix(words.back().size());
  }
  return words;
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base) {
  skip_prefix(text, "+");
  if ((base == 0 || base == 16) && (skip_prefix(text, "0x") || skip_prefix(text, "0X"))) base = 16;
  if (base == 0) base = text.starts_with('0') ? 8 : 10;
  std::uint64_t value = 0;
  const char* end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

std::optional<std::int64_t> parse_signed(std::string_view text, int base) {
  const bool negative = skip_prefix(text, "-");
  if (negative && text.starts_with('+')) return std::nullopt;
  const auto magnitude = parse_unsigned(text, base);
  constexpr std::uint64_t kLargest = std::numeric_limits<std::int64_t>::max();
  if (!magnitude || *magnitude > kLargest + (negative ? 1 : 0)) return std::nullopt;
  return static_cast<std::int64_t>(negative ? 0 - *magnitude : *magnitude);
}

}  // namespace utracefs::fs
