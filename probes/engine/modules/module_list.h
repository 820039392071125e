#pragma once

#include <set>

#include "probes/engine/modules/module.h"
#include "probes/engine/process/shared_memory.h"
#include "probes/engine/targets/context.h"

namespace utracefs::probes {

/// The modules of one target, kept in step with its loader.
class ModuleList {
 public:
  /// What an update found. The modules that have gone last as long as this does.
  struct Change {
    std::vector<std::unique_ptr<Module>> removed;
    std::vector<const Module*> added;
    /// If not empty, nothing has changed yet: open these, and update again.
    std::vector<Binaries::Source> unopened;
  };
  /// Whether a module has been unloaded and loaded again at the same place.
  using WasReloaded = std::function<bool(const Module&)>;

  ModuleList(Context& context, Process& process, const SharedMemory& shared)
      : context_(context), process_(process), shared_(shared) {}

  /// For a target that has gone: its modules leave the SymbolMap.
  void clear();

  /// The executable first, and then in the loader's order.
  const std::vector<std::unique_ptr<Module>>& all() const { return modules_; }
  const Module* at(RemoteAddress address) const;
  const agent::AgentInfo& agent_info() const { return info_; }
  /// The implementation that the process uses, once it has chosen.
  std::optional<RemoteAddress> ifunc_choice(const Module& module, ImageAddress resolver) const;

  /// From now on, what the agent says of the loader is ignored.
  void distrust_loader() { distrusted_ = true; }

  bool is_current() const;
  /// The loader may have moved unobserved. The list is not current until the next update.
  void doubt() { in_doubt_ = true; }
  bool is_in_doubt() const { return in_doubt_; }
  Result<Change> update(const WasReloaded& was_reloaded);
  /// Takes the outcome of opening one of Change::unopened.
  void note_opened(const Binaries::Source& source, const Binaries::Opened& opened);

  /// Runs `work` while no module can be unmapped. Fails with kTryAgain if one may have been.
  Result<void> while_pinned(const std::function<Result<void>()>& work) const;
  /// Inside while_pinned: whether the loader has not yet let any thread into the module.
  bool is_unentered(const Module& module) const;
  /// Tells a waiting loader to go on, or to be patient.
  void release_loader() const;
  void reassure_loader() const;

 private:
  std::unique_ptr<Module> make_module(const LoadedFile& file, std::shared_ptr<Binary> binary);
  void publish_readable(const std::vector<LoadedFile>& files, const std::vector<MapEntry>& map);

  Context& context_;
  Process& process_;
  const SharedMemory& shared_;
  std::vector<std::unique_ptr<Module>> modules_;
  agent::AgentInfo info_{};
  std::set<FileId> unreadable_;
  /// Keeps files that were opened for this target in the cache until they are modules.
  std::vector<std::shared_ptr<Binary>> opened_;
  mutable std::vector<agent::AgentInfo::Ifunc> ifuncs_;
  std::optional<std::uint32_t> serial_;
  std::uint32_t unloads_ = 0;
  bool distrusted_ = false;
  bool in_doubt_ = false;
};

}  // namespace utracefs::probes
