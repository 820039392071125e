#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

/// Takes apart what users write to the files, by Linux's rules for spaces, names and numbers.
namespace utracefs::fs {

inline constexpr std::string_view kSpaces = " \t\n\v\f\r";

inline bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline bool is_name_character(char c) { return is_letter(c) || is_digit(c) || c == '_'; }
/// Whether `text` is a C identifier.
bool is_identifier(std::string_view text);

std::string_view trim_front(std::string_view text);
std::string_view trim(std::string_view text);
/// Removes `prefix` from `text`, if it is there.
bool skip_prefix(std::string_view& text, std::string_view prefix);

struct Cut {
  std::string_view head;
  std::optional<std::string_view> tail;  ///< Absent if there was no separator.
};
/// Cuts `text` at the first of any of `separators`.
Cut cut(std::string_view text, std::string_view separators);
/// The pieces between separators, empty ones too. There is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);
/// The pieces between runs of white space.
std::vector<std::string_view> split_words(std::string_view text);

/// A whole number, with an optional `+`. Base 0 takes `0x` for hex and `0` for octal.
std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base = 0);
/// The same, or with a `-`.
std::optional<std::int64_t> parse_signed(std::string_view text, int base = 0);

}  // namespace utracefs::fs
