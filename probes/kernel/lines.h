#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string_view>

namespace utracefs::probes::kernel {

/// Takes what comes before the first `separator` off the front of `text`, and the separator too.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

inline std::string_view take_word(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
  return take_until(text, ' ');
}

/// The number that `text` starts with, or 0.
inline std::uint64_t number_in(std::string_view text, int base = 10) {
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

}  // namespace utracefs::probes::kernel
