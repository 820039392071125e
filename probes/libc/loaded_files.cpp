#include "probes/libc/loaded_files.h"

#include <link.h>

#include <climits>

#include "probes/base/text.h"

namespace utracefs::probes {
namespace {

/// A target's lists may have been damaged into loops.
constexpr int kMaxLoadedFiles = 8192;
constexpr int kMaxNamespaces = 16;

RemoteAddress as_remote(const void* pointer) { return {reinterpret_cast<std::uint64_t>(pointer)}; }

}  // namespace

Result<std::vector<LoadedFile>> list_loaded_files(const RemoteMemory& memory,
                                                  const agent::AgentInfo& info,
                                                  const std::vector<MapEntry>& map) {
  const MapEntry* const agent_code = find_entry(map, {info.entry});
  std::vector<LoadedFile> files;
  int steps = 0;
  RemoteAddress next_space{info.loader_debug};
  for (int spaces = 0; next_space.value != 0 && spaces < kMaxNamespaces; ++spaces) {
    const auto space = memory.load<r_debug_extended>(next_space);
    if (!space) return space.error();
    if (space->base.r_state == r_debug::RT_DELETE) return loader_is_busy();
    next_space = space->base.r_version >= 2 ? as_remote(space->r_next) : RemoteAddress{};

    for (RemoteAddress next = as_remote(space->base.r_map);
         next.value != 0 && steps < kMaxLoadedFiles; ++steps) {
      const auto entry = memory.load<link_map>(next);
      if (!entry) break;
      next = as_remote(entry->l_next);
      const MapEntry* mapping = find_entry(map, as_remote(entry->l_ld));
      if (mapping == nullptr || mapping->file.inode == 0 ||
          (agent_code != nullptr && mapping->file == agent_code->file)) {
        continue;
      }
      const bool is_loader = entry->l_addr == space->base.r_ldbase && steps > 0;
      if (is_loader && spaces > 0) continue;
      const std::string name =
          steps == 0 ? info.run_name : memory.load_string(as_remote(entry->l_name), PATH_MAX);
      files.push_back({*mapping, entry->l_addr, as_remote(entry->l_ld),
                       std::string(base_name(name)), steps == 0, steps == 0});
      if (is_loader) {
        for (LoadedFile& earlier : files) earlier.from_start = true;
      }
    }
  }
  return files;
}

}  // namespace utracefs::probes
