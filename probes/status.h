#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/function_list.h"
#include "probes/probe.h"

/// What the Engine reports about itself. Names that come from a target are untrusted text.
namespace utracefs::probes {

struct TargetStatus {
  pid_t pid = 0;
  std::string name;
  std::string_view state;  ///< "starting", "traced" or "detaching".
  /// "direct" if its hits may load from the heap themselves, or else one word for why not.
  std::string_view heap_loads = "direct";
};

/// One probe in one target, or a probe that no target has a place for yet.
struct SiteStatus {
  ProbeId probe{};
  void* cookie = nullptr;
  pid_t pid = 0;           ///< 0 while pending.
  RemoteAddress address;   ///< 0 while pending.
  std::string symbol;      ///< `module:symbol+0xoffset`.
  std::string_view kind;   ///< How it is patched, in one word; "-" if it never was.
  std::string_view state;  ///< "armed", "disabled", "pending" or "refused".
  std::string reason;      ///< Why it was refused, or which copies are not covered.
};

/// See Engine::on_new_binary.
struct NewBinary {
  std::string module;
  bool executable = false;
};

struct FunctionMatch {
  std::string module;
  std::string name;
  GlobalAddress address;
  bool unique = true;  ///< If not, only its address can name it.
};

/// A binary that some target has loaded.
struct BinaryStatus {
  std::string module;    ///< As in FunctionMatch.
  std::uint64_t id = 0;  ///< Tells this content from any other.
  GlobalAddress start;
  bool is_executable = false;
  bool is_relocated = false;  ///< Until it is, its IFUNCs lead nowhere.

  // These two block, and are for any thread.
  /// Every name of every function, in address order, with each address's best known name first.
  std::function<std::vector<FunctionMatch>()> functions;
  std::function<FunctionList()> judge_functions;
};

struct Stats {
  std::uint64_t targets = 0;
  std::uint64_t probes = 0;
  std::uint64_t armed_sites = 0;  ///< Patched for a probe, those waiting to be restored too.
  std::uint64_t patches = 0;      ///< Writes that armed or restored a site.
  std::uint64_t grace_periods = 0;
  std::uint64_t optimizer_runs = 0;
  std::uint64_t pauses = 0;
  std::uint64_t pending_reclaim = 0;  ///< Unregistered probes that are not yet freed.
  std::uint64_t draining_pools = 0;   ///< Pools of such probes that wait for calls in flight.
  std::uint64_t lost_events = 0;      ///< Hits that found no room in a ring.
  std::uint64_t missed_events = 0;    ///< Nested hits, and returns that could not be followed.
  std::uint64_t untraced_children = 0;
  std::uint64_t dropped_targets = 0;  ///< Let go because their shared memory made no sense.
  std::uint64_t stale_reads = 0;      ///< Handlers that met a freed slot. Always 0.
  std::uint64_t stencil_starts = 0;   ///< New programs that got an earlier process's patches.
  std::uint64_t heap_maps = 0;        ///< Times that a target was told where its heap is.
};

}  // namespace utracefs::probes
