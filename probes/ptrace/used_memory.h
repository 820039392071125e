#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// The memory in which a process can keep a stack: its writable mappings, less the pages that it
/// has never written, and those of a shared file that are not in memory.
class UsedMemory {
 public:
  /// Reading it takes time in proportion to both.
  static constexpr std::uint64_t kMostBytes = std::uint64_t{32} << 30;
  static constexpr std::uint64_t kMostAddressSpace = std::uint64_t{1} << 40;

  /// Fails with kUnsafeSite past those limits.
  static Result<UsedMemory> of(pid_t tid, const std::vector<MapEntry>& map,
                               const RemoteMemory& memory);

  /// Whether it can be read within a few milliseconds.
  bool is_small() const;

  /// Calls `visit` with its pieces, of at most 2 MiB. An empty piece stands for a stretch with
  /// nothing in it, so that calls are never far apart.
  using Visit = std::function<Result<void>(Range<RemoteAddress>)>;
  Result<void> for_each_piece(const Visit& visit) const;

 private:
  Result<void> visit_pages(const MapEntry& mapping, Range<RemoteAddress> range,
                           const Visit& visit) const;

  UniqueFd page_map_;
  std::vector<MapEntry> mappings_;
  std::uint64_t bytes_ = 0;
  std::uint64_t address_space_ = 0;
};

}  // namespace utracefs::probes
