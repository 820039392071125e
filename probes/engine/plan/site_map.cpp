#include "probes/engine/plan/site_map.h"

#include <algorithm>

#include "probes/code/code_facts.h"

namespace utracefs::probes {
namespace {

/// A plan whose jump reaches into padding ends in a `ret` or a `jmp`, and never resumes.
ImageAddress window_end(const PatchPlan& plan) { return std::max(plan.resume(), plan.patch().end); }

}  // namespace

Site& SiteMap::at(ImageAddress address) {
  if (const Site* known = find(address)) return sites_[known->number];
  Site& site = sites_.emplace_back();
  site.address = address;
  site.number = size() - 1;
  by_address_.insert(address, site.number);
  return site;
}

const Site* SiteMap::find(ImageAddress address) const {
  const Site* found = nullptr;
  by_address_.any_in({address, address + 1}, [&](std::uint32_t site) {
    found = &sites_[site];
    return true;
  });
  return found;
}

bool SiteMap::is_claimed(Range<ImageAddress> range, ImageAddress except) const {
  return any_near(range, [&](const Site& other) {
    return other.state == Site::State::kPlanned && other.address != except &&
           other.window().overlaps(range);
  });
}

bool SiteMap::is_resumed(Range<ImageAddress> range) const {
  return resumes_.any_in(range, [](std::uint32_t /*site*/) { return true; });
}

bool SiteMap::is_wanted(const Site& site) const {
  // One that starts no instruction is about to be refused.
  return (site.state == Site::State::kWanted || site.state == Site::State::kPlanned) &&
         binary_->code->facts().starts.contains(site.address);
}

bool SiteMap::is_entered(Range<ImageAddress> range, ImageAddress except) const {
  return is_resumed(range) || any_near(range, [&](const Site& other) {
           return other.address != except && range.contains(other.address) && is_wanted(other);
         });
}

Neighbours SiteMap::neighbours(ImageAddress address) const {
  return {[this, address](Range<ImageAddress> range) {
            return relays_.intersects(range) || is_claimed(range, address);
          },
          [this, address](Range<ImageAddress> range) { return is_entered(range, address); }};
}

bool SiteMap::can_reuse_recipe(const Site& site) const {
  if (site.recipe == nullptr || site.recipe->trampoline.hook() != site.hook) return false;
  const PatchPlan& plan = site.recipe->plan();
  bool is_latest = true;
  if (plan.guests != 0) {
    plan.for_each_site([&](ImageAddress at) { is_latest &= find(at)->recipe == site.recipe; });
  }
  const Range<ImageAddress> window = site.window();
  const auto is_in_the_way = [&](const Site& other) {
    if (other.recipe == site.recipe) return false;
    return (other.state == Site::State::kPlanned && other.window().overlaps(window)) ||
           (window.contains(other.address) && other.address < plan.resume() && is_wanted(other));
  };
  return is_latest && !relays_.intersects(window) &&
         !is_resumed({plan.site + 1, plan.patch().end}) && !any_near(window, is_in_the_way);
}

Result<PatchPlan> SiteMap::choose_plan(ImageAddress address, agent::Hook hook) const {
  // Inside a function, a neighbour may yet come before the site, so sharing is tried first.
  const bool may_share = hook == agent::Hook::kNone;
  const bool is_entry = binary_->code->is_function_entry(address);
  if (const auto plan = may_share && !is_entry ? shared_plan(address) : std::nullopt) return *plan;
  Result<PatchPlan> own = plan_patch(*binary_->code, address, neighbours(address), hook);
  if (own || !may_share) return own;
  if (const auto plan = is_entry ? shared_plan(address) : std::nullopt) return *plan;
  if (own.error().code != EBUSY && check_site_alone(*binary_->code, address)) {
    return another_probe_is_in_the_way();
  }
  return own;
}

Result<PatchPlan> SiteMap::check(ImageAddress address) const {
  const Site* site = find(address);
  if (site != nullptr && (site->state == Site::State::kPlanned || can_reuse_recipe(*site))) {
    return site->recipe->plan();
  }
  return choose_plan(address, agent::Hook::kNone);
}

void SiteMap::acquire(Site& site) {
  ++site.users;
  if (site.state == Site::State::kPlanned || site.state == Site::State::kWanted) return;
  site.state = Site::State::kWanted;
  wanted_.push_back(&site);
  wanted_is_sorted_ = false;
}

void SiteMap::release(Site& site) {
  if (--site.users == 0) site.state = Site::State::kIdle;
}

bool SiteMap::plan_next() {
  if (!std::exchange(wanted_is_sorted_, true)) {
    std::ranges::sort(wanted_, std::greater(), [](const Site* site) {
      return std::pair(site->hook == agent::Hook::kNone, site->address);
    });
  }
  if (wanted_.empty()) return false;
  Site& site = *wanted_.back();
  wanted_.pop_back();
  if (site.state != Site::State::kWanted) return true;
  const Result<void> planned = plan(site);
  // An earlier site may have taken, only to save a pause, the padding that this one must have.
  Site* const donor = planned ? nullptr : take_back_relay(site.address);
  settle(site, donor != nullptr ? plan(site) : planned);
  if (donor != nullptr) settle(*donor, plan(*donor));
  return true;
}

void SiteMap::settle(Site& site, const Result<void>& planned) {
  site.state = planned ? Site::State::kPlanned : Site::State::kRefused;
  site.refusal = planned ? nullptr : std::make_unique<Error>(planned.error());
}

Result<void> SiteMap::plan(Site& site) {
  if (can_reuse_recipe(site)) return {};
  const auto plan = choose_plan(site.address, site.hook);
  UTRACEFS_TRY(plan);
  return add_recipe(at(plan->site), *plan);
}

Result<void> SiteMap::add_recipe(Site& site, const PatchPlan& plan) {
  const Image& image = *binary_->image;
  const std::span<const std::uint8_t> code = image.code(plan.site);
  const std::span<const std::uint8_t> padding = image.code(plan.relay().begin);
  const std::uint64_t size = window_end(plan) - plan.site;
  if (size > std::min(code.size(), kLongestWindow) || padding.size() < plan.relay().size()) {
    return Error{EINVAL, "it is not in the file's code", Cause::kUnsafeSite};
  }
  auto blueprint = Blueprint::draw(binary_->fingerprint, plan, site.hook, code.first(plan.length));
  UTRACEFS_TRY(blueprint);
  Recipe& recipe = recipes_->all.emplace_back(Recipe{*std::move(blueprint), code.first(size)});
  std::ranges::copy(padding.first(plan.relay().size()), recipe.under_relay.begin());

  plan.for_each_site([&](ImageAddress address) {
    Site& served = at(address);
    served.recipe = &recipe;
    // A shared recipe is never taken back: it may reach a process through any of its sites.
    served.published = plan.guests != 0;
  });
  has_guests_ = has_guests_ || plan.guests != 0;
  longest_window_ = std::max(longest_window_, size);
  site.reach = std::max(site.reach, static_cast<std::uint8_t>(size));
  resumes_.insert(window_end(plan), site.number);
  if (plan.relay_offset != 0) relays_.insert(plan.relay());
  for (const Range<ImageAddress> range : {site.window(), plan.relay()}) {
    if (range.size() == 0) continue;
    any_near(range, [&](Site& other) {
      const Range<ImageAddress> ever{other.address, other.address + other.reach};
      if (&other != &site && other.reach != 0 && ever.overlaps(range)) {
        site.contested = other.contested = true;
      }
      return false;
    });
  }
  return {};
}

Site* SiteMap::adopt(const PatchPlan& plan, agent::Hook hook) {
  Site& site = at(plan.site);
  site.hook = hook;
  if (!add_recipe(site, plan)) return nullptr;
  site.published = true;
  return &site;
}

Site* SiteMap::take_back_relay(ImageAddress address) {
  const auto before = [](ImageAddress at) { return at - std::min(at.value, kRelayReach); };
  const ImageAddress origin = address + PatchPlan::kShortJumpSize;
  const Range<ImageAddress> reach{before(origin), origin + kRelayReach};
  Site* donor = nullptr;
  any_near({before(reach.begin), reach.end}, [&](Site& other) {
    if (other.state != Site::State::kPlanned || other.published) return false;
    const PatchPlan& plan = other.recipe->plan();
    if (plan.relay_offset == 0 || !reach.contains(plan.relay().begin)) return false;
    Neighbours no_relays = neighbours(other.address);
    no_relays.taken = [&other, taken = no_relays.taken](Range<ImageAddress> range) {
      return range.begin != other.address || taken(range);
    };
    // No thread has been in its trampoline, so none will resume from there.
    resumes_.erase(window_end(plan), other.number);
    if (plan_patch(*binary_->code, other.address, no_relays, other.hook)) {
      donor = &other;
    } else {
      resumes_.insert(window_end(plan), other.number);
    }
    return donor != nullptr;
  });
  if (donor != nullptr) {
    relays_.erase(donor->recipe->plan().relay());
    donor->recipe = nullptr;
    donor->state = Site::State::kWanted;
  }
  return donor;
}

}  // namespace utracefs::probes
