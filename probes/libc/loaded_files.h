#pragma once

#include <string>
#include <vector>

#include "probes/abi/protocol.h"
#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"

/// The lists of glibc's loader in another process. They are untrusted.
namespace utracefs::probes {

struct LoadedFile {
  MapEntry mapping;  ///< The one that holds its dynamic section.
  std::uint64_t bias = 0;
  RemoteAddress dynamic_section;
  std::string alias;  ///< The base name that it was run or loaded by.
  bool executable = false;
  bool from_start = false;  ///< It comes before the loader itself, so it is never unloaded.
};

inline Error loader_is_busy() {
  return {EBUSY, "the process is unloading a library", Cause::kTryAgain};
}

/// The files that the loader has loaded, in its order, without the agent. Fails with kTryAgain
/// while some are being unloaded.
Result<std::vector<LoadedFile>> list_loaded_files(const RemoteMemory& memory,
                                                  const agent::AgentInfo& info,
                                                  const std::vector<MapEntry>& map);

}  // namespace utracefs::probes
