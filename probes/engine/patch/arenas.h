#pragma once

#include <functional>

#include "probes/abi/protocol.h"
#include "probes/arch/patch.h"
#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// The executable memory that an agent has reserved. Trampolines are appended, and never change.
///
/// An arena's own header says how much of it is complete, and is written last. So whatever becomes
/// of the engine, a forked child or a later engine finds only whole trampolines.
class Arenas {
 public:
  /// Gets a trampoline's address and its header, which is untrusted.
  using Found = std::function<void(RemoteAddress, const TrampolineHeader&)>;

  explicit Arenas(const RemoteMemory& memory) : memory_(memory) {}

  /// Takes on the arenas that are new to it, and reports what is in them already.
  Result<void> update(const agent::AgentInfo& info, const Found& found);

  /// Builds a trampoline and returns its address. It reaches the target with the next commit().
  Result<RemoteAddress> add(const TrampolineHeader& header,
                            std::span<const std::uint8_t> displaced);
  Result<void> commit();

 private:
  struct Header {
    std::uint64_t entry = 0;
    std::uint64_t hook_entry = 0;
    std::uint64_t used = 0;
    std::uint64_t reserved = 0;
  };
  struct Arena {
    RemoteAddress address;
    std::uint64_t size = 0;
    Header header;
    std::vector<std::uint8_t> unwritten;
  };

  Result<void> recover(const Arena& arena, const Found& found) const;

  const RemoteMemory& memory_;
  RemoteAddress active_sites_;
  std::vector<Arena> arenas_;
};

}  // namespace utracefs::probes
