#include "fs/text/file_value.h"

#include <algorithm>

#include "fs/text/scan.h"

namespace utracefs::fs {

Result<std::uint64_t> parse_file_number(std::string_view text) {
  text = text.substr(0, text.find('\0'));
  if (text.ends_with('\n')) text.remove_suffix(1);
  if (const auto number = parse_unsigned(text, 10)) return *number;
  skip_prefix(text, "+");
  const bool is_too_large = !text.empty() && std::ranges::all_of(text, is_digit);
  return Error{is_too_large ? ERANGE : EINVAL, {}};
}

Result<bool> parse_switch(std::string_view text) {
  const Result<std::uint64_t> number = parse_file_number(text);
  UTRACEFS_TRY(number);
  if (*number > 1) return Error{};
  return *number == 1;
}

}  // namespace utracefs::fs
