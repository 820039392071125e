#pragma once

#include "probes/engine/modules/resolve.h"
#include "probes/engine/patch/arenas.h"
#include "probes/engine/patch/site_map.h"
#include "probes/engine/write/code_editor.h"

namespace utracefs::probes {

/// Owns the state of one target's sites, and brings its code in line with them in batches.
///
/// Trampolines and relays go in first, and then each site as a whole, so the code is valid at
/// every moment. A site is patched only if its bytes are the file's, and restored only if they
/// are ours.
class Patcher {
 public:
  /// Whether no thread can be in a module's code.
  using IsUnentered = std::function<bool(const Module&)>;
  /// Must take away the site's users.
  using Refuse = std::function<void(Site&, const Error&)>;

  Patcher(Context& context, const Process& process)
      : context_(context), process_(process), arenas_(process.memory()) {}

  /// Finds new arenas, and in them the sites left by a parent process or an earlier engine.
  Result<void> update(const agent::AgentInfo& info);
  /// Sites that turn out to be patched already start as lingering.
  void add_module(const Module& module);
  /// Its sites must have no users left.
  void remove_module(const Module& module);
  bool was_reloaded(const Module& module) const;

  /// Whether a probe could go there now, beside the enabled ones.
  Result<PatchPlan> check(Spot spot) const;
  const Site* find_site(Spot spot) const;
  Result<Site*> site_at(Spot spot);
  /// The first user makes a site wanted, or keeps a lingering one at no cost.
  void acquire(Site& site);
  void release(Site& site);
  /// Raises a program's 16-bit counter once for the site, or with 0 lowers it again.
  void set_counter(Site& site, RemoteAddress counter);
  /// Makes a site that stays armed until release_hooks().
  Result<void> add_hook(Spot spot, agent::Hook hook);
  void drop_hook(Site& site);
  void release_hooks();

  bool has_wanted() const { return !wanted_.empty(); }
  bool has_lingering() const { return lingering_count_ > 0; }
  /// Those that are patched for a probe.
  std::uint64_t armed_sites() const;

  /// Arms or refuses each wanted site. After kTryAgain, some are still wanted.
  Result<void> arm(const IsUnentered& is_unentered, const Refuse& refuse);
  void refuse_wanted(const Error& error, const Refuse& refuse);
  /// Restores the lingering sites. After a failure, those that need a pause still linger.
  Result<void> restore();

 private:
  using Key = std::pair<std::uint64_t, std::uint64_t>;  ///< A fingerprint and a bias.

  const SiteMap* find_map(const Module& module) const;
  void recover(RemoteAddress trampoline, const TrampolineHeader& header);
  void set_state(Site& site, Site::State state);
  Result<void> plan(Site& site, CodeEditor& editor);
  /// Gives each wanted site a plan and a claim, or passes it to `fail`.
  std::vector<Site*> plan_wanted(CodeEditor& editor, const Refuse& fail);
  Result<void> prepare(std::span<Site* const> sites, CodeEditor& editor);
  Result<void> arm_stopped(std::span<Site* const> sites, CodeEditor& editor);
  Result<void> restore_sites(std::span<Site* const> sites, CodeEditor& editor);

  Context& context_;
  const Process& process_;
  Arenas arenas_;
  std::map<Key, SiteMap> maps_;
  std::uint32_t next_index_ = 0;
  /// These may have repeats, and sites that have since moved on to another state.
  std::vector<Site*> wanted_;
  std::vector<Site*> lingering_;
  std::vector<Site*> hooks_;
  std::uint64_t patched_count_ = 0;
  std::uint64_t lingering_count_ = 0;
};

}  // namespace utracefs::probes
