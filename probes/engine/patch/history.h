#pragma once

#include <map>

#include "probes/engine/patch/arenas.h"

namespace utracefs::probes {

/// What has been done to a process's code before, by an earlier attach or engine or in a parent, as
/// the headers of its trampolines tell it. It is untrusted.
struct History {
  struct Trampoline {
    PatchPlan plan;  ///< Its site is the address in the process.
    agent::Hook hook;
    std::uint32_t index;
    Arenas::Handle handle;
    bool in_place;  ///< Whether its site jumps to it now.
    std::vector<std::uint32_t> guest_indexes;
  };

  /// Blocks. It also lowers the counters that were left raised.
  static Result<History> read(const RemoteMemory& memory, const agent::AgentInfo& info);

  std::vector<std::uint64_t> arenas_used;
  /// By TrampolineHeader::load, and oldest first.
  std::map<std::uint64_t, std::vector<Trampoline>> trampolines;
  std::uint32_t next_index = 0;
};

}  // namespace utracefs::probes
