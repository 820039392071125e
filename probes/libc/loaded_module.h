#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// An ELF file as the loader has mapped it, read from the process's memory. That works when the
/// file is deleted, or out of reach in another namespace.
class LoadedModule {
 public:
  /// The module whose code `entry`, an element of `map`, holds.
  static std::optional<LoadedModule> of(const MapEntry& entry, const std::vector<MapEntry>& map,
                                        const RemoteMemory& memory);

  std::uint64_t bias() const { return bias_; }
  /// What it exports under `name`.
  std::optional<RemoteAddress> find(std::string_view name) const;
  /// The extent of each version of that.
  std::vector<Range<RemoteAddress>> find_all(std::string_view name) const;

 private:
  explicit LoadedModule(const RemoteMemory& memory) : memory_(&memory) {}
  void read_dynamic_section(RemoteAddress address);
  /// The indexes of the symbols that may have that name.
  std::pair<std::uint32_t, std::uint32_t> candidates(std::string_view name) const;
  std::uint32_t word(RemoteAddress table, std::uint64_t index) const;

  const RemoteMemory* memory_;
  std::uint64_t bias_ = 0;
  RemoteAddress symbols_;
  RemoteAddress strings_;
  RemoteAddress gnu_hash_;
  RemoteAddress sysv_hash_;
};

}  // namespace utracefs::probes
