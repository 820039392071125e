#include "probes/agent/survey.h"

#include <sys/mman.h>

#include "probes/agent/imports.h"
#include "probes/agent/notes.h"
#include "probes/libc/link_map.h"

namespace utracefs::agent {
namespace {

constexpr std::uint64_t kLowMemoryEnd = std::uint64_t{1} << 31;
/// A jump reaches 2 GiB. The rest is left for the module's own size.
constexpr std::uint64_t kArenaDistance = 0x60000000;
constexpr std::uint32_t kMaxSurveyed = 4096;

[[gnu::section(".bss.growing")]] AgentInfo::Ifunc ifunc_table[AgentInfo::kMaxIfuncs];
[[gnu::section(".bss.large")]] const void* surveyed_modules[kMaxSurveyed];
std::uint32_t surveyed_count;

/// A limit that the process has passed, which is noted once.
struct PassedLimit {
  bool passed;
  bool noted;

  void note(Obstacle obstacle) {
    if (passed && !noted) leave_note(obstacle);
    noted = passed;
  }
};
PassedLimit many_modules, many_arenas, many_ifuncs;

bool is_surveyed(const link_map& module) {
  for (std::uint32_t i = 0; i < surveyed_count; ++i) {
    if (surveyed_modules[i] == module.l_ld) return true;
  }
  return false;
}

/// The engine fills an arena from its start, and no trampoline has a page of zeros.
std::uint64_t bytes_in_use(std::uint64_t address, std::uint64_t size) {
  const auto* const words = reinterpret_cast<const std::uint64_t*>(address);
  std::uint64_t end = 0;
  for (std::uint64_t at = 0; at < size && at < end + kPageSize; at += sizeof *words) {
    if (words[at / sizeof *words] != 0) end = (at / kPageSize + 1) * kPageSize;
  }
  return end;
}

template <typename Visit>
void for_each_namespace(Visit visit) {
  const auto* space = reinterpret_cast<const r_debug_extended*>(info.loader_debug);
  for (; space != nullptr; space = space->base.r_version >= 2 ? space->r_next : nullptr) {
    visit(space->base);
  }
}

template <typename Visit>
void for_each_module(Visit visit) {
  for_each_namespace([&](const r_debug& space) {
    for (const link_map* module = space.r_map; module != nullptr; module = module->l_next) {
      if (module->l_ld != nullptr) visit(*module);
    }
  });
}

/// The resolver is ordinary code, which expects an aligned stack.
[[gnu::force_align_arg_pointer, gnu::noinline]] void note_ifunc(std::uint64_t resolver) {
  std::uint32_t index = 0;
  while (index < info.ifunc_count && ifunc_table[index].resolver != resolver) ++index;
  many_ifuncs.passed |= index == AgentInfo::kMaxIfuncs;
  if (index == AgentInfo::kMaxIfuncs) return;
  ifunc_table[index] = {resolver, reinterpret_cast<std::uint64_t (*)()>(resolver)()};
  if (index == info.ifunc_count) ++info.ifunc_count;
}

bool is_near(std::uint64_t arena, std::uint64_t anchor) {
  if (arena < kLowMemoryEnd && anchor < kLowMemoryEnd) return true;
  return (arena < anchor ? anchor - arena : arena - anchor) < kArenaDistance;
}

bool try_arena(std::uint64_t at, std::uint64_t size, std::uint64_t anchor) {
  const int flags =
      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != 0 ? MAP_FIXED_NOREPLACE : 0);
  const long arena = system_call(SYS_mmap, at, size, PROT_READ | PROT_EXEC, flags, -1, 0);
  if (failed(arena)) return false;
  if (!is_near(static_cast<std::uint64_t>(arena), anchor)) {
    system_call(SYS_munmap, arena, size);
    return false;
  }
  info.arenas[info.arena_count] = {static_cast<std::uint64_t>(arena), size};
  std::atomic_signal_fence(std::memory_order_seq_cst);
  ++info.arena_count;
  return true;
}

/// The heap grows up from the executable, so an arena goes below it, or as far above as it can.
void reserve_arena_near(std::uint64_t anchor) {
  if (arena_near(anchor) != nullptr) return;
  const std::uint64_t size = AgentInfo::kArenaSize >> process.geometry.shrink;
  many_arenas.passed |= info.arena_count == AgentInfo::kMaxArenas;
  if (info.arena_count == AgentInfo::kMaxArenas) return;
  // The kernel chooses an address among the libraries, where the agent is too.
  if (is_near(reinterpret_cast<std::uint64_t>(&info), anchor) && try_arena(0, size, anchor)) return;
  constexpr std::uint64_t kStep = AgentInfo::kArenaSize;
  const std::uint64_t top = anchor < kLowMemoryEnd ? kLowMemoryEnd - kStep : anchor / kStep * kStep;
  for (std::uint64_t distance = kStep; distance < kArenaDistance; distance += kStep) {
    if (try_arena(top - distance, size, anchor)) return;
  }
  for (std::uint64_t distance = kArenaDistance - kStep; distance != 0; distance -= kStep) {
    if (try_arena(top + distance, size, anchor)) return;
  }
  try_arena(0, size, anchor);
}

}  // namespace

std::uint32_t glibc_release;

const r_debug* find_loader_debug() {
  if (&imported::loader_debug == nullptr || imported::loader_debug.r_map == nullptr) return nullptr;
  const std::uint64_t own = libc::dynamic_value(*imported::loader_debug.r_map, DT_DEBUG);
  return own != 0 ? reinterpret_cast<const r_debug*>(own) : &imported::loader_debug;
}

link_map* find_own_module() {
  const r_debug* const loader = find_loader_debug();
  link_map* module = loader != nullptr ? loader->r_map : nullptr;
  while (module != nullptr && module->l_ld != _DYNAMIC) module = module->l_next;
  return module;
}

bool loader_is(int state) {
  bool found = false;
  for_each_namespace([&](const r_debug& space) { found |= space.r_state == state; });
  return found;
}

const AgentInfo::Arena* arena_near(std::uint64_t anchor) {
  for (std::uint32_t i = 0; i < info.arena_count; ++i) {
    if (is_near(info.arenas[i].address, anchor)) return &info.arenas[i];
  }
  return nullptr;
}

void reserve_arenas() {
  for_each_module([](const link_map& module) {
    // The vDSO has no file, and takes no probes.
    const char* name = module.l_name;
    while (*name != '\0' && *name != '/') ++name;
    if (*name == '/' || name == module.l_name) {
      reserve_arena_near(reinterpret_cast<std::uint64_t>(module.l_ld));
    }
  });
}

void resolve_ifuncs() {
  info.ifuncs = reinterpret_cast<std::uint64_t>(ifunc_table);
  for_each_module([](const link_map& module) {
    if (is_surveyed(module)) return;
    many_modules.passed |= surveyed_count == kMaxSurveyed;
    if (surveyed_count == kMaxSurveyed) return;
    surveyed_modules[surveyed_count++] = module.l_ld;
    libc::for_each_definition(module, [&](const ElfW(Sym) & symbol) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
        note_ifunc(module.l_addr + symbol.st_value);
    });
  });
}

const char* first_new_module() {
  const char* name = nullptr;
  for_each_module([&](const link_map& module) {
    if (name == nullptr && !is_surveyed(module)) name = module.l_name;
  });
  return name != nullptr ? name : "";
}

void note_survey_limits() {
  many_modules.note(Obstacle::kManyModules);
  many_arenas.note(Obstacle::kManyArenas);
  many_ifuncs.note(Obstacle::kManyIfuncs);
}

ArenaTrim::ArenaTrim() {
  for (; count_ < info.arena_count; ++count_) {
    AgentInfo::Arena& arena = info.arenas[count_];
    mapped_[count_] = arena.size;
    const std::uint64_t wanted = bytes_in_use(arena.address, arena.size) +
                                 (AgentInfo::kArenaSize >> process.geometry.shrink);
    if (wanted < arena.size) arena.size = wanted;
  }
}

void ArenaTrim::unmap_tails() const {
  for (std::uint32_t i = 0; i < count_; ++i) {
    const AgentInfo::Arena& arena = info.arenas[i];
    const std::uint64_t tail = mapped_[i] - arena.size;
    if (tail != 0 && bytes_in_use(arena.address + arena.size, tail) == 0) {
      system_call(SYS_munmap, arena.address + arena.size, tail);
    }
  }
}

void forget_unloaded_modules() {
  std::uint32_t kept = 0;
  for (std::uint32_t i = 0; i < surveyed_count; ++i) {
    bool loaded = false;
    for_each_module([&](const link_map& module) { loaded |= module.l_ld == surveyed_modules[i]; });
    if (loaded) surveyed_modules[kept++] = surveyed_modules[i];
  }
  surveyed_count = kept;
}

}  // namespace utracefs::agent
