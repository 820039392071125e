#pragma once

#include <unordered_set>

#include "probes/engine/patch/code_state.h"
#include "probes/engine/patch/control_tables.h"

namespace utracefs::probes {

/// The first batch of a new process, and the state that it left its sites in.
struct FirstStart {
  Stencil stencil;
  std::vector<std::vector<SiteState>> sites;  ///< By module. None is wanted.
  std::uint32_t next_index = 0;
  std::uint64_t writes = 0;
};

/// Brings one target's tables in line with its ProgramProbes, and says which batches bring its code
/// in line too. It makes no plans, and never touches the process's code itself.
class Patcher {
 public:
  /// A site, by its module's position and its number.
  struct SiteRef {
    std::uint32_t module;
    std::uint32_t site;
  };
  struct Arming {
    SiteRef site;
    Arenas::Handle trampoline;
    std::uint64_t load;  ///< See Mapping::id.
  };
  /// A batch, and the site of each of its edits. Only one may be under way at a time.
  struct Work {
    CodeBatch batch;
    std::vector<SiteRef> restores;
    std::vector<Arming> patches;
    std::unordered_set<const Recipe*> shared;  ///< Those of its patches that have guests.
    /// For a new program: a stencil to write in place of a batch, or else the wish for one.
    std::shared_ptr<const FirstStart> replay;
    std::optional<Stencil::Addresses> addresses;
    TellAgent tell_agent;

    /// For the worker to call.
    void write(const Process& process);

    std::optional<Stencil> stencil;
    bool replayed = false;
    std::optional<BatchOutcome> outcome;  ///< Stays empty if it was the wrong moment.
  };
  struct RefusedHook {
    HookSite site;
    Error error;
  };
  enum class Which : std::uint8_t { kHooks, kAll };

  Patcher(std::shared_ptr<Bindings> bindings, std::shared_ptr<SharedMemory> shared,
          std::shared_ptr<const Process> process)
      : bindings_(std::move(bindings)), process_(std::move(process)), tables_(std::move(shared)) {}

  const std::shared_ptr<Bindings>& bindings() const { return bindings_; }
  const CodeState& code() const { return code_; }
  ControlTables& tables() { return tables_; }

  /// Starts from the state that its parent had at the fork.
  void inherit(const Patcher& parent);
  /// Sites that `history` shows to be patched start as lingering.
  Result<void> set_modules(const ModuleList& list, const agent::AgentInfo& info,
                           const History& history);
  /// For each module that has any, the original bytes of a patched site.
  std::map<std::uint64_t, Patch> witnesses() const;

  /// Updates the tables and notes the sites to arm. `program` must be that of the present modules,
  /// and up to date.
  void follow(const std::shared_ptr<ProgramProbes>& program);
  /// Turns every site off, hooks too.
  void release_all();
  /// Takes a retired binding out of the tables.
  std::optional<ControlTables::Pool> drop(const Binding& retired);

  bool has_queued(Which which) const;
  bool has_lingering() const { return lingering_ > 0; }
  /// Those that are patched for a probe.
  std::uint64_t armed_sites() const { return armed_; }

  /// Right after follow().
  Work arm(Which which);
  /// The same for a program that has not started, whose batch may become a stencil.
  Work arm_new_program();
  /// Whether it has followed no probes, in a process that has never had any.
  bool is_untouched() const { return is_new_ && code_.next_index == 0; }
  /// Only while it is untouched. The sites then linger until follow().
  Work replay(std::shared_ptr<const FirstStart> start) const;
  Work restore();
  /// After a failure with kTryAgain, its sites are queued again or still linger.
  Result<void> finish(Work& work);
  void refuse_queued(const Error& error);

  /// Whether some site may have to raise its counter.
  bool has_counters_due() const { return !counters_due_.empty(); }
  /// These need the modules pinned. A result says whether the process has been changed.
  bool raise_counters();
  bool lower_counter(const Binding& disabled);
  void lower_counters();

  /// Why the probe was refused in this process alone, or null.
  const Error* refusal(ProbeId probe) const;
  bool has_refusals() const { return !refusals_.empty(); }
  /// The probes that have been refused since the last call.
  std::vector<ProbeId> take_refused() { return std::exchange(refused_, {}); }
  /// Likewise the hooks, each with the reason.
  std::vector<RefusedHook> take_refused_hooks() { return std::exchange(refused_hooks_, {}); }

 private:
  SiteState& state_of(SiteRef ref) { return code_.modules[ref.module].at(ref.site); }
  const Site& site_of(SiteRef ref) const {
    return code_.modules[ref.module].file->sites()[ref.site];
  }
  /// Calls `change` with `state`, and keeps the counts.
  template <typename Change>
  void update(SiteState& state, Change change) {
    lingering_ -= state.lingers() ? 1 : 0;
    armed_ -= state.is_armed() ? 1 : 0;
    change(state);
    count(state);
  }
  void count(const SiteState& state) {
    lingering_ += state.lingers() ? 1 : 0;
    armed_ += state.is_armed() ? 1 : 0;
  }
  void start_afresh();
  void follow_binding(std::uint32_t number);
  void follow_site(SiteRef ref);
  void queue(SiteRef ref, SiteState& state);
  Stencil::Addresses addresses() const;
  void take_over(const FirstStart& start);
  void keep_stencil(Work& work);
  void add_restore(Work& work, SiteRef ref);
  void add_patch(Work& work, SiteRef ref, std::vector<SiteRef>& displaced);
  void refuse(SiteRef ref, const Error& error);
  void refuse(const Binding& binding, const Error& error);
  void lower_counter(const ModuleCode& code, const Site& site, SiteState& state);

  // These are in patcher_neighbours.cpp.
  /// Calls `visit` with each site that `recipe` serves. `ref` is one of them.
  template <typename Visit>
  void for_each_served(SiteRef ref, const Recipe& recipe, Visit visit) {
    if (recipe.plan().guests == 0) return visit(ref);
    code_.modules[ref.module].file->sites().for_each_served(
        recipe, [&](const Site& site) { visit(SiteRef{ref.module, site.number}); });
  }
  /// Whether a patch leads to it, even one that its binary now plans otherwise.
  bool is_served(SiteRef ref);
  Result<void> give_index(SiteState& state);
  /// Finds or adds the trampoline of `recipe`, which serves `ref`.
  Result<Arenas::Handle> trampoline_for(Work& work, SiteRef ref, const Recipe& recipe);
  /// Has `work` restore the patches in the way of `recipe`, and adds to `displaced` the wanted
  /// sites that this leaves without one. Returns whether any of them is in use.
  bool add_obstacles(Work& work, SiteRef ref, const Recipe& recipe,
                     std::vector<SiteRef>& displaced);
  /// Keeps the site's patch for as long as any of its sites is wanted.
  void update_kept(SiteRef ref);

  std::shared_ptr<Bindings> bindings_;
  std::shared_ptr<const Process> process_;
  ControlTables tables_;
  CodeState code_;
  RemoteAddress counter_notes_;

  std::shared_ptr<ProgramProbes> program_;  ///< Null until the modules have been followed.
  ChangeLog<ProgramProbes::Change>::Cursor cursor_;
  std::vector<SiteRef> queued_;
  /// Whether its state follows from its ProgramProbes alone, as every new process's does.
  bool is_new_ = true;
  std::vector<std::shared_ptr<const Binding>> counters_due_;
  std::uint64_t lingering_ = 0;
  std::uint64_t armed_ = 0;

  std::unordered_map<ProbeId, Error> refusals_;
  std::vector<ProbeId> refused_;
  std::vector<RefusedHook> refused_hooks_;
};

}  // namespace utracefs::probes
