#include "probes/engine/patch/history.h"

#include <bit>
#include <cstring>

#include "probes/engine/patch/counters.h"
#include "probes/engine/write/code_pages.h"

namespace utracefs::probes {

Result<History> History::read(const RemoteMemory& memory, const agent::AgentInfo& info) {
  const Error overwritten{EIO, "its trampolines have been overwritten"};
  History history;
  CodePages code(memory);
  for (std::size_t arena = 0; arena < info.arena_count; ++arena) {
    const RemoteAddress start{info.arenas[arena].address};
    const auto arena_header = memory.load<ArenaHeader>(start);
    UTRACEFS_TRY(arena_header);
    const std::uint64_t used = std::max(arena_header->used, sizeof(ArenaHeader));
    if (used > std::min(info.arenas[arena].size, agent::AgentInfo::kArenaSize)) return overwritten;
    history.arenas_used.push_back(used);
    std::vector<std::uint8_t> content(used);
    UTRACEFS_TRY(memory.read(start, content));

    TrampolineHeader header;
    for (std::size_t at = sizeof(ArenaHeader); at + sizeof header <= used; at += header.size) {
      std::memcpy(&header, &content[at], sizeof header);
      if (header.size < sizeof header) return overwritten;
      const auto guests = header.guests(std::span(content).subspan(at));
      const PatchPlan plan = header.plan(guests);
      if (guests.size() != header.guest_count ||
          std::ssize(guests) != std::popcount(plan.guests & ~1ULL)) {
        return overwritten;
      }
      const Patch jump = site_patch(plan, 0, start + at);
      const Patch relay = relay_patch(plan, 0, start + at);
      const bool in_place = code.holds(jump.address, jump.code()) &&
                            (plan.relay_offset == 0 || code.holds(relay.address, relay.code()));
      std::vector<std::uint32_t> guest_indexes;
      plan.for_each_site([&](ImageAddress site) {
        std::uint32_t index = header.index();
        if (site != plan.site) {
          index = guests[guest_indexes.size()].index % agent::kMaxSites;
          guest_indexes.push_back(index);
        }
        if (in_place) Counters(memory, {info.raised_counters}).lower(index, {site.value});
        history.next_index = std::max(history.next_index, index + 1);
      });
      history.trampolines[header.load].push_back({plan, header.hook(), header.index(),
                                                  Arenas::handle(arena, at), in_place,
                                                  std::move(guest_indexes)});
    }
  }
  return history;
}

}  // namespace utracefs::probes
