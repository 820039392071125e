#pragma once

#include <deque>
#include <optional>
#include <set>

#include "probes/code/planner.h"
#include "probes/engine/modules/binaries.h"
#include "probes/engine/plan/address_index.h"
#include "probes/engine/plan/sparse_bytes.h"
#include "probes/engine/write/batch.h"

namespace utracefs::probes {

/// An instruction of a binary that has been probed, in any process.
struct Site {
  enum class State : std::uint8_t {
    kIdle,     ///< It has no users.
    kWanted,   ///< It waits for its plan.
    kPlanned,  ///< It has a recipe, and a claim to the bytes.
    kRefused,
  };

  ImageAddress address;
  std::uint32_t number = 0;  ///< In its SiteMap, from 0.
  std::uint32_t users = 0;   ///< Enabled bindings, and a hook.
  State state = State::kIdle;
  agent::Hook hook = agent::Hook::kNone;
  /// Whether a process may have been given its recipe, which can then not be taken back.
  bool published = false;
  /// Whether one of its recipes and one of another site's overlap.
  bool contested = false;
  std::uint8_t reach = 0;          ///< The longest window of its recipes.
  const Recipe* recipe = nullptr;  ///< The latest. It may be a guest there; see PatchPlan.
  std::unique_ptr<Error> refusal;

  Range<ImageAddress> window() const { return recipe->extent(); }
};

/// The sites of one binary, and how each is patched. It serves every process that maps the binary.
///
/// No two planned recipes overlap: sites that are too close for a jump each share one, which takes
/// the place of those that they had. A relay or a trampoline may stay in a process for good, so
/// what they rule out is remembered for as long as the map lasts.
class SiteMap {
 public:
  /// `binary` must have been analysed before anything is planned.
  explicit SiteMap(std::shared_ptr<Binary> binary) : binary_(std::move(binary)) {
    recipes_->image = binary_->image;
  }

  const Binary& binary() const { return *binary_; }
  std::uint32_t size() const { return static_cast<std::uint32_t>(sites_.size()); }
  Site& operator[](std::uint32_t number) { return sites_[number]; }
  const Site& operator[](std::uint32_t number) const { return sites_[number]; }
  Site& at(ImageAddress address);
  const Site* find(ImageAddress address) const;
  /// Keeps every Recipe alive.
  std::shared_ptr<const void> recipe_owner() const { return recipes_; }

  /// Whether a probe could go there now, beside the planned ones.
  Result<PatchPlan> check(ImageAddress address) const;
  /// A site that has no plan, or was refused, becomes wanted.
  void acquire(Site& site);
  void release(Site& site);
  /// Plans or refuses the next wanted site: hooks first, then by address. False if there is none.
  bool plan_next();
  /// Takes on a trampoline that a process already has. Null if its plan does not suit the file.
  Site* adopt(const PatchPlan& plan, agent::Hook hook);

  /// Calls `visit` with the site at which `recipe` starts, and then with each of its guests.
  template <typename Visit>
  void for_each_served(const Recipe& recipe, Visit visit) const {
    recipe.plan().for_each_site([&](ImageAddress address) { visit(*find(address)); });
  }
  /// Calls `visit` with the other sites that an earlier or later recipe of `site` may overlap.
  template <typename Visit>
  void for_each_near(const Site& site, Visit visit) const {
    constexpr std::uint64_t kReach = kRelayReach + kLongestWindow;
    any_near({site.address - std::min(site.address.value, kReach), site.address + 2 * kRelayReach},
             [&](const Site& other) {
               if (&other != &site) visit(other);
               return false;
             });
  }

 private:
  static constexpr std::uint64_t kRelayReach = 128;

  struct Recipes {
    std::shared_ptr<const Image> image;  ///< They point into its code.
    std::deque<Recipe> all;
  };

  /// Where the sites are whose windows may reach into `range`.
  Range<ImageAddress> around(Range<ImageAddress> range) const {
    return {range.begin - std::min(range.begin.value, longest_window_),
            range.end + (has_guests_ ? longest_window_ : 0)};
  }
  /// Whether `accept` holds for any of those.
  template <typename Accept>
  bool any_near(Range<ImageAddress> range, Accept accept) const {
    return by_address_.any_in(around(range),
                              [&](std::uint32_t site) { return accept(sites_[site]); });
  }
  template <typename Accept>
  bool any_near(Range<ImageAddress> range, Accept accept) {
    return by_address_.any_in(around(range),
                              [&](std::uint32_t site) { return accept(sites_[site]); });
  }

  Neighbours neighbours(ImageAddress address) const;
  bool is_claimed(Range<ImageAddress> range, ImageAddress except) const;
  bool is_resumed(Range<ImageAddress> range) const;
  bool is_wanted(const Site& site) const;
  bool is_entered(Range<ImageAddress> range, ImageAddress except) const;
  bool can_reuse_recipe(const Site& site) const;
  Result<PatchPlan> choose_plan(ImageAddress address, agent::Hook hook) const;

  // These are in shared_plans.cpp.
  /// A plan that serves `address`, and every other site that its window takes in.
  std::optional<PatchPlan> shared_plan(ImageAddress address) const;
  std::optional<PatchPlan> shared_plan_at(ImageAddress host, ImageAddress address) const;
  /// The sites that a patch over `window` would have to serve. Nothing if one cannot be a guest.
  std::optional<std::set<ImageAddress>> sites_under(Range<ImageAddress> window) const;

  Result<void> plan(Site& site);
  void settle(Site& site, const Result<void>& planned);
  Result<void> add_recipe(Site& site, const PatchPlan& plan);
  /// Frees an unpublished relay near `address` whose site can do without one, and returns that
  /// site, which needs a new plan. Null if there is none.
  Site* take_back_relay(ImageAddress address);

  std::shared_ptr<Binary> binary_;
  std::deque<Site> sites_;
  AddressIndex by_address_;
  std::shared_ptr<Recipes> recipes_ = std::make_shared<Recipes>();
  /// The next is last. It may have repeats, and sites that are no longer wanted.
  std::vector<Site*> wanted_;
  bool wanted_is_sorted_ = true;
  bool has_guests_ = false;  ///< If so, a site's window may start before it.
  std::uint64_t longest_window_ = 0;
  SparseBytes relays_;
  AddressIndex resumes_;  ///< The site of each recipe, by where its trampoline goes on.
};

}  // namespace utracefs::probes
