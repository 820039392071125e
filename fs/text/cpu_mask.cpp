#include "fs/text/cpu_mask.h"

#include <algorithm>
#include <ranges>

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

constexpr std::size_t kCpusInChunk = 32;
constexpr std::size_t kCpusInDigit = 4;

}  // namespace

Result<CpuMask> parse_cpu_mask(std::string_view text, std::size_t cpus) {
  CpuMask mask(cpus);
  std::size_t first = 0;
  const std::vector<std::string_view> chunks = split(trim(text), ',');
  for (const std::string_view chunk : std::views::reverse(chunks)) {
    if (chunk.empty()) continue;
    if (chunk.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos) return Error{};
    if (chunk.size() > kCpusInChunk / kCpusInDigit) return Error{EOVERFLOW, {}};
    const std::uint64_t bits = parse_unsigned(chunk, 16).value_or(0);
    for (std::size_t bit = 0; bit < kCpusInChunk; ++bit) {
      if ((bits >> bit & 1) == 0) continue;
      if (first + bit >= cpus) return Error{EOVERFLOW, {}};
      mask[first + bit] = 1;
    }
    first += kCpusInChunk;
  }
  return mask;
}

std::string cpu_mask_text(const CpuMask& mask) {
  std::string text;
  for (std::size_t first = 0; first < mask.size(); first += kCpusInDigit) {
    if (first != 0 && first % kCpusInChunk == 0) text += ',';
    unsigned digit = 0;
    for (std::size_t bit = 0; bit < kCpusInDigit && first + bit < mask.size(); ++bit) {
      digit |= unsigned{mask[first + bit]} << bit;
    }
    text += "0123456789abcdef"[digit];
  }
  std::ranges::reverse(text);
  return text;
}

}  // namespace utracefs::fs
