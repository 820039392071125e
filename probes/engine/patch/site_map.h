#pragma once

#include <map>
#include <set>

#include "probes/abi/protocol.h"
#include "probes/code/planner.h"
#include "probes/engine/modules/module.h"
#include "probes/engine/patch/sparse_bytes.h"

namespace utracefs::probes {

class SiteMap;
struct Binding;

/// An instruction that has been probed. It is kept for as long as its target, since its
/// trampoline is.
struct Site {
  enum class State : std::uint8_t {
    kIdle,       ///< The code is the file's.
    kWanted,     ///< The same, but it has users.
    kPlanned,    ///< The same, and it has a claim to its bytes.
    kArmed,      ///< Patched, for its users.
    kLingering,  ///< Patched, for no one, until the optimizer comes.
  };

  SiteMap* map = nullptr;
  ImageAddress address;
  std::uint32_t index = 0;
  std::uint32_t users = 0;  ///< Enabled bindings, and a hook.
  State state = State::kIdle;
  agent::Hook hook = agent::Hook::kNone;
  bool held_by_hook = false;  ///< Whether the hook is one of its users.
  PatchPlan plan;
  RemoteAddress trampoline;  ///< 0 until it has a plan.
  RemoteAddress raised_counter;
  Binding* newest = nullptr;

  bool is_patched() const { return state == State::kArmed || state == State::kLingering; }
  /// The bytes that its plan depends on or replaces.
  Range<ImageAddress> window() const {
    return {address, std::max(plan.resume(), plan.patch().end)};
  }
};

/// The sites of one file at one address, and what they rule out for each other. It outlives the
/// module, in case that is loaded there again.
class SiteMap {
 public:
  /// Null while the file is not loaded.
  const Module* module = nullptr;
  std::map<ImageAddress, Site> sites;

  /// Remembers for good what a trampoline and its relay rely on.
  void note_trampoline(const PatchPlan& plan);

  /// Frees an unwritten relay near `address` whose planned site can do without one, and returns
  /// that site, which needs a new plan. Null if there is none.
  Site* take_back_relay(ImageAddress address, const std::function<bool(const Site&)>& is_unwritten);

  /// For planning a patch at `address`. Lingering sites are not in the way: see lingering_under.
  Neighbours neighbours(ImageAddress address) const;
  /// Whether the site's last plan is still good.
  bool can_reuse_plan(const Site& site) const;
  /// Adds the sites that must be restored before this one is patched.
  void lingering_under(const Site& site, std::vector<Site*>& found);

 private:
  bool is_claimed(Range<ImageAddress> range, ImageAddress except) const;
  bool is_entered(Range<ImageAddress> range, ImageAddress except) const;

  SparseBytes relays_;
  std::multiset<ImageAddress> resumes_;
};

}  // namespace utracefs::probes
