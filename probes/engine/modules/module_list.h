#pragma once

#include <set>

#include "probes/engine/modules/program.h"
#include "probes/engine/process/loader_watch.h"
#include "probes/engine/process/process.h"

namespace utracefs::probes {

/// Where a module is in one process.
struct Mapping {
  std::uint64_t id = 0;  ///< Tells this load from any other in the process, or in its forks.
  std::uint64_t bias = 0;
  Range<RemoteAddress> range;
  RemoteAddress dynamic_section;

  RemoteAddress remote(ImageAddress address) const { return {address.value + bias}; }
  ImageAddress local(RemoteAddress address) const { return {address.value - bias}; }
};

/// What a process had loaded at one moment. It never changes, so a forked child shares it.
struct ModuleList {
  Program program;
  std::vector<Mapping> mappings;  ///< One for each of the program's modules.
  std::set<FileId> unreadable;
  std::uint64_t last_id = 0;

  /// It has no module if none is there.
  ProgramAddress find(RemoteAddress address) const;
};

/// What a look at a process found.
struct Survey {
  std::shared_ptr<const ModuleList> modules;
  LoaderState loader;
  agent::AgentInfo agent{};
  std::vector<std::string> complaints;  ///< One for each file that could not be read.
};

/// Whether a module has been unloaded and loaded again at the same address.
using WasReloaded = std::function<bool(const Mapping&)>;

/// Lists the modules of a process, and opens those that `before` lacks. It blocks. Fails with
/// kTryAgain while the loader is unloading.
Result<Survey> survey_modules(Process& process, const LoaderWatch& loader, Binaries& binaries,
                              const ModuleList& before, const WasReloaded& was_reloaded);

}  // namespace utracefs::probes
