#include "probes/base/memory_map.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <charconv>
#include <optional>

namespace utracefs::probes {
namespace {

/// Consumes a number and the one character that ends it.
bool take_number(std::string_view& text, std::uint64_t& value, int base = 16) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  text.remove_prefix(std::min<std::size_t>(text.size(), end - text.begin() + 1));
  return error == std::errc{};
}

std::optional<MapEntry> parse_map_line(std::string_view line) {
  MapEntry entry;
  if (!take_number(line, entry.range.begin.value) || !take_number(line, entry.range.end.value) ||
      line.size() < 5) {
    return std::nullopt;
  }
  entry.readable = line[0] == 'r';
  entry.writable = line[1] == 'w';
  entry.executable = line[2] == 'x';
  entry.shared = line[3] == 's';
  line.remove_prefix(5);

  std::uint64_t major = 0;
  std::uint64_t minor = 0;
  if (!take_number(line, entry.offset) || !take_number(line, major) || !take_number(line, minor) ||
      !take_number(line, entry.file.inode, 10)) {
    return std::nullopt;
  }
  entry.file.device = makedev(major, minor);

  constexpr std::string_view kDeleted = " (deleted)";
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ')));
  entry.deleted = line.ends_with(kDeleted);
  if (entry.deleted) line.remove_suffix(kDeleted.size());
  entry.path = line;
  return entry;
}

}  // namespace

std::vector<MapEntry> parse_memory_map(std::string_view maps) {
  std::vector<MapEntry> entries;
  while (!maps.empty()) {
    const std::string_view line = maps.substr(0, maps.find('\n'));
    maps.remove_prefix(std::min(maps.size(), line.size() + 1));
    if (auto entry = parse_map_line(line)) entries.push_back(std::move(*entry));
  }
  return entries;
}

const MapEntry* find_entry(const std::vector<MapEntry>& map, RemoteAddress address) {
  const auto found = std::partition_point(
      map.begin(), map.end(), [&](const MapEntry& entry) { return entry.range.end <= address; });
  return found != map.end() && found->range.contains(address) ? &*found : nullptr;
}

}  // namespace utracefs::probes
