#pragma once

#include "probes/engine/bind/bindings.h"
#include "probes/engine/modules/module_list.h"
#include "probes/engine/patch/history.h"

namespace utracefs::probes {

/// One site in one process. There is one for every site of every module, so it is kept small.
struct SiteState {
  const Recipe* recipe = nullptr;  ///< That of its trampoline. Null if it has none.
  Arenas::Handle trampoline{};
  std::uint32_t index : 20 = 0;  ///< In the control region's tables.
  bool has_index : 1 = false;
  bool patched : 1 = false;
  bool wanted : 1 = false;
  bool hook_only : 1 = false;  ///< It is wanted, but by no probe.
  bool queued : 1 = false;     ///< For the next batch.
  bool counter_raised : 1 = false;
  bool kept : 1 = false;  ///< It is not wanted, but another site of its patch is.

  /// Patched for no one, until the optimizer comes.
  bool lingers() const { return patched && !wanted && !kept; }
  bool is_armed() const { return patched && !hook_only && !kept; }
};

/// The sites of one module in one process.
struct ModuleCode {
  /// Null if the process has never had the site.
  const SiteState* find(const Site& site) const {
    return site.number < sites.size() ? &sites[site.number] : nullptr;
  }
  SiteState& at(std::uint32_t site) {
    if (site >= sites.size()) sites.resize(file->sites().size());
    return sites[site];
  }

  std::shared_ptr<FileBindings> file;
  Mapping mapping;
  std::vector<SiteState> sites;  ///< By number.
};

/// All that has been done to one process's code. A forked child starts from a copy.
class CodeState {
 public:
  using OnUnloaded = std::function<void(ModuleCode&)>;

  /// Takes a new list of modules. A module with a past in `history` gets a FileBindings of its own.
  /// `on_unloaded` sees each that has gone, before its sites are reset.
  Result<void> set_modules(const ModuleList& list, const History& history, Bindings& bindings,
                           const OnUnloaded& on_unloaded);

  Bindings::Files files() const;
  /// With those of unloaded modules.
  Bindings::Files every_file() const;
  /// Null if it is not loaded.
  ModuleCode* module_of(const FileBindings& file);

  std::vector<ModuleCode> modules;  ///< In the order of the list.
  Arenas arenas;
  std::uint32_t next_index = 0;

 private:
  /// Unloaded modules are kept, so that loading one again at its old address takes no new room.
  static constexpr std::size_t kMaxUnloaded = 64;

  Result<ModuleCode> load(const Module& module, const Mapping& mapping, const History& history,
                          Bindings& bindings);

  std::vector<ModuleCode> unloaded_;  ///< Oldest first.
};

}  // namespace utracefs::probes
