#pragma once

#include <optional>
#include <vector>

#include "probes/abi/guard.h"
#include "probes/engine/process/process.h"

namespace utracefs::probes {

/// What a process has done while no hook was watching, as far as the kernel shows it. Protections
/// and guard pages are not here, since the agent checks those page by page.
struct GuardSurvey {
  agent::HeapObstacle memory_hazard = agent::HeapObstacle::kNone;
  agent::Hazards hazards = agent::kNoHazard;  ///< But for kTakesMemory.
  std::uint32_t filters = 0;                  ///< The most that any of its threads has.
  /// By all of its filters. Empty unless they could be read, which takes root.
  std::optional<agent::CallSet> forbidden_calls;
};

/// Blocks, and pauses the process if it has a filter that can be read.
GuardSurvey survey_process(const Process& process);

/// The seccomp filters that the engine itself runs under, as in a container.
class EngineFilters {
 public:
  /// If there are any, the first call blocks while a child tries process_vm_readv.
  static const EngineFilters& get();

  std::uint32_t count() const { return count_; }
  /// Whether the `filters` of `pid` are known to be the engine's, and to allow process_vm_readv.
  bool let_read_memory(pid_t pid, std::uint32_t filters) const;

 private:
  EngineFilters();

  std::uint32_t count_;
  bool allow_reading_;
  bool cover_namespace_;  ///< The first process of the pid namespace has as many.
  /// The engine, and those of its ancestors that have as many filters, and so the same ones.
  std::vector<pid_t> bearers_;
};

}  // namespace utracefs::probes
