#include "probes/engine/write/stencil.h"

#include <fcntl.h>

#include <algorithm>

#include "probes/base/task.h"
#include "probes/engine/write/code_editor.h"
#include "probes/engine/write/teamwork.h"

namespace utracefs::probes {
namespace {

/// So much is put together and written at once, which keeps it in the cache.
constexpr std::uint64_t kMostPerWrite = 48 << 10;

std::uint64_t page_number(RemoteAddress address) { return address.value / CodeEditor::kPageSize; }

/// Whether nothing has been written to those pages, as by the loader or a debugger.
bool is_pristine(int page_map, Range<RemoteAddress> range) {
  std::vector<std::uint64_t> pages(page_number(range.end - 1) - page_number(range.begin) + 1);
  const auto size = static_cast<ssize_t>(std::span(pages).size_bytes());
  const auto offset = static_cast<off_t>(page_number(range.begin) * sizeof(std::uint64_t));
  return ::pread(page_map, pages.data(), size, offset) == size &&
         std::ranges::all_of(pages, agent::OwnCode::is_pristine);
}

}  // namespace

std::optional<Stencil> Stencil::of(const CodeBatch& batch, const Addresses& addresses) {
  Stencil stencil;
  stencil.origin_ = addresses;
  stencil.arenas_used_.assign(addresses.arenas.size(), sizeof(ArenaHeader));
  stencil.patches_ = batch.patches.size();
  for (const CodeBatch::Addition& addition : batch.additions) {
    const auto arena = static_cast<std::size_t>(
        std::ranges::find(addresses.arenas, addition.arena, &Addresses::Arena::address) -
        addresses.arenas.begin());
    std::uint64_t& used = stencil.arenas_used_[arena];
    for (const CodeBatch::NewTrampoline& next : addition.trampolines) {
      const auto module = static_cast<std::size_t>(
          std::ranges::find(addresses.modules, next.bias, &Addresses::Module::bias) -
          addresses.modules.begin());
      const References referenced = next.blueprint->referenced();
      if (stencil.parts_.empty() || stencil.parts_.back().module != module ||
          stencil.parts_.back().arena != arena) {
        if (std::ranges::count(stencil.parts_, module, &Part::module) != 0) return std::nullopt;
        stencil.parts_.push_back({module, arena, referenced, {}, {}, {}});
      }
      Part& part = stencil.parts_.back();
      part.referenced.add(referenced);
      if (part.blocks.empty() || part.blocks.back().bytes.size() >= kMostPerWrite) {
        part.blocks.push_back({used, {}, {}});
      }
      Block& block = part.blocks.back();
      next.blueprint->add_links(block.bytes.size(), block.links);
      next.blueprint->build(next.setting(addition.arena + used, addition.arena, batch.active_sites),
                            block.bytes);
      used += next.blueprint->size();
    }
  }

  for (Part& part : stencil.parts_) {
    const Addresses::Module& module = addresses.modules[part.module];
    std::vector<Patch> patches;
    for (const CodeBatch::Edit& edit : batch.patches) {
      if (edit.bias != module.bias) continue;
      patches.push_back(edit.jump());
      if (edit.recipe->plan().relay_offset != 0) patches.push_back(edit.relay());
      if (edit.has_relay_in_other_page()) part.early_relays.push_back(edit.relay());
    }
    auto runs = into_runs(std::move(patches), module);
    if (!runs) return std::nullopt;
    part.runs = *std::move(runs);
  }
  stencil.choose_agents_part();
  return stencil;
}

std::optional<std::vector<Stencil::Run>> Stencil::into_runs(std::vector<Patch> patches,
                                                            const Addresses::Module& module) {
  std::ranges::sort(patches, {}, &Patch::address);
  std::vector<Run> runs;
  for (const Patch& patch : patches) {
    // A page with no patch in it ends a run, since writing it would make the process a copy.
    const bool is_full = !runs.empty() && runs.back().range.size() >= kMostPerWrite;
    if (runs.empty() ||
        page_number(patch.address) > page_number(runs.back().range.end - 1) + (is_full ? 0 : 1)) {
      runs.push_back({{patch.address, patch.address}, {}});
    }
    Run& run = runs.back();
    run.range.end = patch.address + patch.size;
    run.patches.push_back(patch);
  }
  const auto is_in_one_segment = [&](const Run& run) {
    return module.image->code({run.range.begin.value - module.bias}).size() >= run.range.size();
  };
  return std::ranges::all_of(runs, is_in_one_segment) ? std::optional(runs) : std::nullopt;
}

Shift Stencil::shift_of(const Part& part, const Addresses& addresses) const {
  return {addresses.modules[part.module].bias - origin_.modules[part.module].bias,
          addresses.arenas[part.arena].address - origin_.arenas[part.arena].address,
          addresses.active_sites - origin_.active_sites};
}

bool Stencil::suits(const Process& process, const Addresses& addresses) const {
  if (addresses.arenas.size() != arenas_used_.size()) return false;
  const UniqueFd page_map(
      ::open(task_path(process.pid(), "pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  return std::ranges::all_of(parts_, [&](const Part& part) {
    const Addresses::Arena& arena = addresses.arenas[part.arena];
    const std::uint64_t bias = addresses.modules[part.module].bias;
    const std::uint64_t moved = shift_of(part, addresses).module;
    const Range<RemoteAddress> code{part.runs.front().range.begin + moved,
                                    part.runs.back().range.end + moved};
    // The agent looks before it has pages copied, and says so first.
    const auto agent_vouches = [&] {
      const auto mapping = process.code_mapping(code.begin);
      return mapping && code.end <= mapping->end && process.open_code() == mapping->begin;
    };
    return arenas_used_[part.arena] <= arena.size &&
           part.referenced.is_within_reach(arena.address, bias) &&
           part.referenced.is_within_reach(arena.address + arena.size, bias) &&
           (is_pristine(page_map.get(), code) || agent_vouches());
  });
}

void Stencil::add_trampolines(const Use& use, Teamwork& work) const {
  for (const Part& part : parts_) {
    const RemoteAddress arena = use.addresses.arenas[part.arena].address;
    for (const Block& block : part.blocks) {
      work.add([&, arena, shift = shift_of(part, use.addresses)](std::vector<std::uint8_t>& bytes) {
        bytes = block.bytes;
        shift.apply(bytes, block.links);
        return use.editor.append(arena + block.offset, bytes);
      });
    }
  }
  work.wait_for_those();
  work.add([&](std::vector<std::uint8_t>& /*bytes*/) -> Result<void> {
    for (std::size_t i = 0; i < arenas_used_.size(); ++i) {
      if (arenas_used_[i] == sizeof(ArenaHeader)) continue;
      ArenaHeader header = use.addresses.arenas[i].header;
      header.used = arenas_used_[i];
      UTRACEFS_TRY(
          use.editor.append(use.addresses.arenas[i].address,
                            {reinterpret_cast<const std::uint8_t*>(&header), sizeof header}));
    }
    return {};
  });
  work.wait_for_those();
}

void Stencil::add_jumps(const Use& use, const Part& part, Teamwork& work) const {
  const Shift shift = shift_of(part, use.addresses);
  for (const Patch& relay : part.early_relays) {
    work.add([&, moved = shift.apply(relay)](std::vector<std::uint8_t>& /*bytes*/) {
      return use.editor.append(moved.address, moved.code());
    });
  }
  if (!part.early_relays.empty()) work.wait_for_those();
  const Addresses::Module& module = origin_.modules[part.module];
  for (const Run& run : part.runs) {
    work.add([&, shift](std::vector<std::uint8_t>& bytes) {
      const auto original = module.image->code({run.range.begin.value - module.bias});
      bytes.assign(original.data(), original.data() + run.range.size());
      for (const Patch& patch : run.patches) {
        const Patch moved = shift.apply(patch);
        std::ranges::copy(moved.code(), &bytes[patch.address - run.range.begin]);
      }
      return use.editor.append(run.range.begin + shift.module, bytes);
    });
  }
}

Result<bool> Stencil::write(const Process& process, const Addresses& addresses, bool allow_pause,
                            const TellAgent& tell_agent) const {
  if (parts_.empty() || !suits(process, addresses)) return false;
  CodeEditor editor(process, allow_pause);
  const Use use{process, addresses, editor};
  bool written = false;
  const Part& first = parts_.front();
  const RemoteAddress code = first.runs.front().range.begin + shift_of(first, addresses).module;
  UTRACEFS_TRY(editor.editing(code, [&]() -> Result<void> {
    if (editor.access() == CodeAccess::kPoke) return {};
    written = true;
    const bool is_open = editor.access() == CodeAccess::kOpen;
    if (const auto own = is_open && tell_agent ? own_code(use) : std::nullopt) {
      return write_with_agent(use, *own, tell_agent);
    }
    // In this order the process can go on at any moment, as it does if we are killed.
    Teamwork work;
    add_trampolines(use, work);
    for (const Part& part : parts_) add_jumps(use, part, work);
    constexpr std::size_t kWorthASecondThread = 256;
    return is_open && patches_ >= kWorthASecondThread ? work.run_on_two_threads() : work.run();
  }));
  return written;
}

}  // namespace utracefs::probes
