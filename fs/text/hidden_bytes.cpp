#include "fs/text/hidden_bytes.h"

#include <array>
#include <bit>
#include <cstdint>

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

struct HiddenRange {
  char32_t first;
  char32_t last;
  std::string_view name;
};

/// The first match counts.
constexpr std::array<HiddenRange, 19> kHiddenRanges = {{
    {0x00, 0x00, "a NUL byte"},
    {0x1b, 0x1b, "an escape character, as in a colour code"},
    {0x01, 0x08, "a control character"},
    {0x0e, 0x1f, "a control character"},
    {0x7f, 0x9f, "a control character"},
    {0xa0, 0xa0, "a no-break space"},
    {0xad, 0xad, "a soft hyphen"},
    {0x2000, 0x200a, "a typographic space"},
    {0x200b, 0x200f, "a zero-width character"},
    {0x2010, 0x2015, "a typographic dash"},
    {0x2018, 0x201f, "a typographic quote"},
    {0x2028, 0x2029, "a Unicode line separator"},
    {0x202a, 0x202e, "a zero-width character"},
    {0x202f, 0x202f, "a no-break space"},
    {0x205f, 0x205f, "a typographic space"},
    {0x2060, 0x206f, "a zero-width character"},
    {0x2212, 0x2212, "a typographic minus sign"},
    {0x3000, 0x3000, "an ideographic space"},
    {0xfeff, 0xfeff, "a byte-order mark"},
}};

struct CodePoint {
  char32_t value;
  std::size_t size;
};

/// A byte that starts no UTF-8 sequence is taken for Latin-1.
CodePoint first_code_point(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text.front());
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return {lead, 1};
  char32_t value = lead & (0x7fU >> size);
  for (const char next : text.substr(1, size - 1)) {
    const auto byte = static_cast<std::uint8_t>(next);
    if (std::countl_one(byte) != 1) return {lead, 1};
    value = value << 6 | (byte & 0x3fU);
  }
  return {value, size};
}

}  // namespace

std::optional<HiddenBytes> find_hidden_bytes(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return HiddenBytes{0, 2, "the byte-order mark of UTF-16 or UTF-32; save it as UTF-8"};
  }
  for (std::size_t offset = 0; offset < text.size();) {
    if (text[offset] == '\r' && !trim_front(text.substr(offset)).empty()) {
      return HiddenBytes{offset, 1, "a carriage return, which does not end a line"};
    }
    const auto [value, size] = first_code_point(text.substr(offset));
    for (const HiddenRange& range : kHiddenRanges) {
      if (value >= range.first && value <= range.last) return HiddenBytes{offset, size, range.name};
    }
    offset += size;
  }
  return std::nullopt;
}

}  // namespace utracefs::fs
