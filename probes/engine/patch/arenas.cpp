#include "probes/engine/patch/arenas.h"

#include <algorithm>

namespace utracefs::probes {

void Arenas::update(const agent::AgentInfo& info, std::span<const std::uint64_t> used) {
  active_sites_ = {info.active_sites};
  for (std::size_t i = arenas_.size(); i < info.arena_count; ++i) {
    arenas_.push_back(
        {{info.arenas[i].address},
         std::min(info.arenas[i].size, agent::AgentInfo::kArenaSize),
         {info.entry, info.hook_entry, i < used.size() ? used[i] : sizeof(ArenaHeader)}});
  }
}

Result<Arenas::Handle> Arenas::add(const CodeBatch::NewTrampoline& trampoline, CodeBatch& batch) {
  bool is_near = false;
  for (std::size_t i = 0; i < arenas_.size(); ++i) {
    Arena& arena = arenas_[i];
    const std::uint64_t offset = arena.header.used;
    if (!trampoline.blueprint->reaches(arena.address + offset, trampoline.bias)) continue;
    is_near = true;
    if (offset + trampoline.blueprint->size() > arena.size) continue;
    auto addition = std::ranges::find(batch.additions, arena.address, &CodeBatch::Addition::arena);
    if (addition == batch.additions.end()) {
      addition = batch.additions.insert(addition, {arena.address, arena.header, {}});
    }
    addition->trampolines.push_back(trampoline);
    batch.active_sites = active_sites_;
    arena.header.used += trampoline.blueprint->size();
    return handle(i, offset);
  }
  if (is_near) {
    return Error{ENOSPC, "the process has no room for more trampolines", Cause::kUnsafeSite};
  }
  return Error{ENOMEM, "there is no free address space within 2 GB of the code, for its trampoline",
               Cause::kUnsafeSite};
}

void Arenas::take_back(const CodeBatch& batch) {
  for (const CodeBatch::Addition& addition : batch.additions) {
    std::ranges::find(arenas_, addition.arena, &Arena::address)->header = addition.header;
  }
}

}  // namespace utracefs::probes
