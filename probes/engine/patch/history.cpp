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
      const std::uint64_t bias = header.address.value - header.plan.site.value;
      const Patch jump = site_patch(header.plan, bias, start + at);
      const Patch relay = relay_patch(header.plan, bias, start + at);
      const bool in_place =
          code.holds(jump.address, jump.code()) &&
          (header.plan.relay_offset == 0 || code.holds(relay.address, relay.code()));
      const auto guests = header.guest_indexes(std::span(content).subspan(at));
      if (std::ssize(guests) != std::popcount(header.plan.guests & ~1ULL)) return overwritten;
      auto guest = guests.begin();
      header.plan.for_each_site([&](ImageAddress site) {
        const bool is_host = site == header.plan.site;
        const std::uint32_t index = is_host ? header.index() : *guest++;
        if (in_place) Counters(memory, {info.raised_counters}).lower(index, {site.value + bias});
        history.next_index = std::max(history.next_index, index + 1);
      });
      history.trampolines[{header.fingerprint, bias}].push_back(
          {header.plan, header.hook(), header.index(), Arenas::handle(arena, at), in_place,
           guests});
    }
  }
  return history;
}

}  // namespace utracefs::probes
