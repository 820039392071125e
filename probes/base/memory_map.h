#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "probes/base/address.h"

namespace utracefs::probes {

/// One line of /proc/PID/maps.
struct MapEntry {
  Range<RemoteAddress> range;
  std::uint64_t offset = 0;
  FileId file;  ///< Under overlayfs or btrfs this differs from what fstat says.
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  bool deleted = false;
  std::string path;  ///< Without " (deleted)".
};

/// The entries of `maps`, in address order. Lines that do not parse are left out.
std::vector<MapEntry> parse_memory_map(std::string_view maps);

/// The entry that holds `address`, or null.
const MapEntry* find_entry(const std::vector<MapEntry>& map, RemoteAddress address);

}  // namespace utracefs::probes
