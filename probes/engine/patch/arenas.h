#pragma once

#include "probes/abi/protocol.h"
#include "probes/engine/write/stencil.h"

namespace utracefs::probes {

/// The books of the executable memory that an agent has reserved. Trampolines are appended, and
/// never change.
class Arenas {
 public:
  /// A trampoline's arena and its offset there, in half the room of an address.
  enum class Handle : std::uint32_t {};

  /// Takes on the arenas that are new to it. `used` has the filled part of the first few.
  void update(const agent::AgentInfo& info, std::span<const std::uint64_t> used = {});

  static Handle handle(std::size_t arena, std::uint64_t offset) {
    return static_cast<Handle>(arena * agent::AgentInfo::kArenaSize + offset);
  }
  RemoteAddress address(Handle trampoline) const {
    const auto value = static_cast<std::uint32_t>(trampoline);
    return arenas_[value / agent::AgentInfo::kArenaSize].address +
           value % agent::AgentInfo::kArenaSize;
  }

  /// Finds room for a trampoline, and has `batch` write it.
  Result<Handle> add(const CodeBatch::NewTrampoline& trampoline, CodeBatch& batch);
  /// The batch did not write its trampolines.
  void take_back(const CodeBatch& batch);

  /// Without the modules.
  Stencil::Addresses addresses() const { return {{}, arenas_, active_sites_}; }
  void set_used(std::span<const std::uint64_t> used) {
    for (std::size_t i = 0; i < used.size(); ++i) arenas_[i].header.used = used[i];
  }

 private:
  using Arena = Stencil::Addresses::Arena;

  RemoteAddress active_sites_;
  std::vector<Arena> arenas_;
};

}  // namespace utracefs::probes
