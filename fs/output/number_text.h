#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <string>

/// Appends numbers to text, for paths on which a format string costs too much.
namespace utracefs::fs {

template <typename Integer>
void append_decimal(std::string& out, Integer value, std::size_t width = 0, char fill = ' ') {
  std::array<char, 24> digits;
  const std::size_t size = std::to_chars(digits.begin(), digits.end(), value).ptr - digits.begin();
  if (size < width) out.append(width - size, fill);
  out.append(digits.data(), size);
}

/// With `0x` in front.
inline void append_hex(std::string& out, std::uint64_t value) {
  std::array<char, 18> digits = {'0', 'x'};
  const char* end = std::to_chars(digits.begin() + 2, digits.end(), value, 16).ptr;
  out.append(digits.data(), end - digits.data());
}

}  // namespace utracefs::fs
