#include "probes/engine/patch/arenas.h"

#include <algorithm>
#include <cstring>

namespace utracefs::probes {

Result<void> Arenas::update(const agent::AgentInfo& info, const Found& found) {
  active_sites_ = {info.active_sites};
  for (std::size_t i = arenas_.size(); i < info.arena_count; ++i) {
    Arena arena{{info.arenas[i].address}, std::min(info.arenas[i].size, info.kArenaSize), {}, {}};
    const auto header = memory_.load<Header>(arena.address);
    if (!header) return header.error();
    arena.header = {info.entry, info.hook_entry, std::max(header->used, sizeof(Header))};
    if (arena.header.used > arena.size) return Error{EIO, "its trampolines have been overwritten"};
    UTRACEFS_TRY(recover(arena, found));
    arenas_.push_back(std::move(arena));
  }
  return {};
}

Result<void> Arenas::recover(const Arena& arena, const Found& found) const {
  std::vector<std::uint8_t> content(arena.header.used);
  UTRACEFS_TRY(memory_.read(arena.address, content));
  TrampolineHeader header;
  for (std::size_t at = sizeof(Header); at + sizeof header <= content.size(); at += header.size) {
    std::memcpy(&header, &content[at], sizeof header);
    if (header.size < sizeof header) return Error{EIO, "its trampolines have been overwritten"};
    found(arena.address + at, header);
  }
  return {};
}

Result<RemoteAddress> Arenas::add(const TrampolineHeader& header,
                                  std::span<const std::uint8_t> displaced) {
  constexpr std::uint64_t kLargestTrampoline = 1024;
  Error error{ENOMEM, "there is no free address space within 2 GB of the code, for its trampoline",
              Cause::kUnsafeSite};
  for (Arena& arena : arenas_) {
    const std::uint64_t end = arena.header.used + arena.unwritten.size();
    const RemoteAddress at = arena.address + end;
    if (!within_reach(header.address, at)) continue;
    if (end + kLargestTrampoline > arena.size) {
      error = {ENOSPC, "the process has no room for more trampolines", Cause::kUnsafeSite};
      continue;
    }
    const bool is_hook = header.hook() != agent::Hook::kNone;
    const RemoteAddress entry =
        arena.address + (is_hook ? offsetof(Header, hook_entry) : offsetof(Header, entry));
    const auto built =
        Trampoline::build(header, displaced, at, {entry, active_sites_}, arena.unwritten);
    if (built) return at;
    if (built.error().code != ERANGE) return built.error();
  }
  return error;
}

Result<void> Arenas::commit() {
  for (Arena& arena : arenas_) {
    if (arena.unwritten.empty()) continue;
    UTRACEFS_TRY(memory_.write(arena.address + arena.header.used, arena.unwritten));
    arena.header.used += arena.unwritten.size();
    arena.unwritten = {};
    UTRACEFS_TRY(memory_.store(arena.address, arena.header));
  }
  return {};
}

}  // namespace utracefs::probes
