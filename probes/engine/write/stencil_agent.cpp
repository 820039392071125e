// The part of a Stencil that a new program's agent writes itself; see agent/own_code.h.

#include <algorithm>
#include <limits>

#include "probes/engine/write/code_editor.h"
#include "probes/engine/write/stencil.h"
#include "probes/engine/write/teamwork.h"

namespace utracefs::probes {

using agent::OwnCode;

void Stencil::choose_agents_part() {
  constexpr std::uint64_t kPage = CodeEditor::kPageSize;
  // For fewer, it is not worth making the program's code writable.
  std::uint64_t most_bytes = 32 * kPage;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    std::vector<Range<RemoteAddress>> pages;
    std::size_t jumps = 0;
    for (const Run& run : parts_[i].runs) {
      const RemoteAddress begin{run.range.begin.value / kPage * kPage};
      if (pages.empty() || pages.back().end < begin) pages.push_back({begin, begin});
      pages.back().end = {(run.range.end.value + kPage - 1) / kPage * kPage};
      jumps += run.patches.size();
    }
    std::uint64_t bytes = 0;
    for (const Range<RemoteAddress> range : pages) bytes += range.size();
    if (bytes < most_bytes) continue;
    most_bytes = bytes;
    std::ranges::stable_sort(pages, std::greater(), &Range<RemoteAddress>::size);
    pages.resize(std::min(pages.size(), OwnCode::kMaxRuns));
    agents_part_ = i;
    agents_pages_ = std::move(pages);
    agents_jumps_ = jumps;
  }
}

std::optional<OwnCode> Stencil::own_code(const Use& use) const {
  if (!agents_part_) return std::nullopt;
  const Part& part = parts_[*agents_part_];
  const std::uint64_t moved = shift_of(part, use.addresses).module;
  // A whole mapping, since a part that has been writable would never merge with the rest again.
  const auto mapping = use.process.code_mapping(part.runs.front().range.begin + moved);
  const std::uint64_t arena_bytes =
      arenas_used_[part.arena] + agents_jumps_ * sizeof(OwnCode::Jump);
  if (!mapping || mapping->end < part.runs.back().range.end + moved ||
      mapping->size() > std::numeric_limits<std::uint32_t>::max() ||
      arena_bytes > use.addresses.arenas[part.arena].size) {
    return std::nullopt;
  }
  const auto pages = [](std::uint64_t bytes) {
    return static_cast<std::uint32_t>(bytes / CodeEditor::kPageSize);
  };
  OwnCode code{mapping->begin.value, mapping->size(), arena_bytes, {}};
  std::ranges::transform(agents_pages_, code.runs, [&](Range<RemoteAddress> range) {
    return OwnCode::Run{pages(range.begin + moved - mapping->begin), pages(range.size())};
  });
  return code;
}

Result<void> Stencil::write_with_agent(const Use& use, const OwnCode& code,
                                       const TellAgent& tell_agent) const {
  const Part& own = parts_[agents_part_.value_or(0)];
  agent::Reply request;
  request.error = agent::Reply::kOpenCode;
  request.code = code;
  tell_agent(request);

  Teamwork work;
  add_trampolines(use, work);
  for (const Part& part : parts_) {
    if (&part != &own) add_jumps(use, part, work);
  }
  UTRACEFS_TRY(work.run());
  // It may have been refused the right, or have had no processor yet. No one waits for it.
  if (use.process.open_code().value != code.address) {
    Teamwork rest;
    add_jumps(use, own, rest);
    return rest.run();
  }

  const Shift shift = shift_of(own, use.addresses);
  std::vector<OwnCode::Jump> jumps;
  jumps.reserve(agents_jumps_);
  for (const Run& run : own.runs) {
    for (const Patch& patch : run.patches) {
      const Patch moved = shift.apply(patch);
      jumps.push_back(
          {static_cast<std::uint32_t>(moved.address.value - code.address), moved.size, {}});
      std::ranges::copy(moved.bytes, jumps.back().bytes);
    }
  }
  // The list lies where the next trampolines will go.
  const RemoteAddress list = use.addresses.arenas[own.arena].address + arenas_used_[own.arena];
  UTRACEFS_TRY(use.editor.append(
      list, {reinterpret_cast<const std::uint8_t*>(jumps.data()), std::span(jumps).size_bytes()}));
  UTRACEFS_TRY(use.process.set_owed({jumps.size(), list.value}));
  request.error = agent::Reply::kWriteJumps;
  tell_agent(request);
  return {};
}

}  // namespace utracefs::probes
