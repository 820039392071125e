#include "fs/files/value_file.h"

#include <algorithm>
#include <utility>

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

void NumberFile::write(std::string_view text, Done done) {
  const Result<std::uint64_t> number = parse_file_number(text);
  if (number) {
    set(*number, std::move(done));
  } else {
    done(number.error());
  }
}

void SwitchFile::set(std::uint64_t number, Done done) {
  if (number <= 1) {
    turn(number == 1, std::move(done));
  } else {
    done(Error{});
  }
}

}  // namespace utracefs::fs
