#include "fs/text/cpu_list.h"

#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

/// Adds `FIRST[-LAST[:USED/GROUP]]`: the first USED of every GROUP in the range.
bool add_cpu_range(std::string_view text, CpuMask& cpus) {
  const auto number = [&](std::string_view word) -> std::optional<std::uint64_t> {
    return word == "N" ? cpus.size() - 1 : parse_unsigned(word, 10);
  };
  const auto [range, stride] = cut(text, ":");
  const auto [from, to] = cut(range == "all" ? "0-N" : range, "-");
  const auto [used_text, group_text] = cut(stride.value_or("1/1"), "/");
  const auto first = number(from);
  const auto last = number(to.value_or(from));
  const auto used = number(used_text);
  const auto group = number(group_text.value_or(""));
  if (!first || !last || !used || !group || (stride && !to)) return false;
  if (*first > *last || *last >= cpus.size() || *group == 0 || *used > *group) return false;
  for (std::uint64_t cpu = *first; cpu <= *last; ++cpu) {
    if ((cpu - *first) % *group < *used) cpus[cpu] = 1;
  }
  return true;
}

}  // namespace

std::optional<CpuMask> parse_cpu_list(std::string_view text, std::uint32_t cpu_count) {
  CpuMask cpus(cpu_count);
  for (const std::string_view piece : split(text, ',')) {
    for (const std::string_view range : split_words(piece)) {
      if (!add_cpu_range(range, cpus)) return std::nullopt;
    }
  }
  return cpus;
}

}  // namespace utracefs::fs
