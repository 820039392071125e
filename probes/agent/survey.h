#pragma once

#include <link.h>

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

/// Learns for the engine what only code in the process can: it fills in the AgentInfo. The caller
/// keeps the loader's lists from changing.
namespace utracefs::agent {

/// See libc/version.h. It is 0 beside another C library.
extern std::uint32_t glibc_release;

/// The loader's own record, and not a copy that a relocation has made of it. Null unless the
/// loader is glibc's.
const r_debug* find_loader_debug();

/// The loader's record of the agent, or null.
link_map* find_own_module();

/// Whether any of the loader's namespaces is in that state.
bool loader_is(int state);

/// The first arena that code at `anchor` can reach, or null.
const AgentInfo::Arena* arena_near(std::uint64_t anchor);

/// Makes sure that there is an arena near each module, where address space allows.
void reserve_arenas();

/// Asks the IFUNC resolvers of modules not seen before for their choices. Every module must be
/// relocated.
void resolve_ifuncs();

/// The path of the first module that resolve_ifuncs has not seen.
const char* first_new_module();

/// Tells the engine, once each, of the limits on modules, arenas and IFUNCs that have been passed.
void note_survey_limits();

/// Cuts the arenas down to what is in use, and the room that the process's geometry gives.
class ArenaTrim {
 public:
  /// Puts the smaller sizes in the AgentInfo.
  ArenaTrim();
  /// Call it once the engine has read them, by admitting the process afresh.
  void unmap_tails() const;

 private:
  std::uint32_t count_ = 0;
  std::uint64_t mapped_[AgentInfo::kMaxArenas];
};

/// Forgets unloaded modules, since others may take their addresses.
void forget_unloaded_modules();

}  // namespace utracefs::agent

#pragma GCC visibility pop
