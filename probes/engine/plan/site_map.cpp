#include "probes/engine/plan/site_map.h"

#include <algorithm>

#include "probes/code/code_facts.h"

namespace utracefs::probes {

Site& SiteMap::at(ImageAddress address) {
  Site*& site = by_address_[address];
  if (site == nullptr) {
    site = &sites_.emplace_back();
    site->address = address;
    site->number = size() - 1;
  }
  return *site;
}

const Site* SiteMap::find(ImageAddress address) const {
  const auto found = by_address_.find(address);
  return found != by_address_.end() ? found->second : nullptr;
}

bool SiteMap::is_claimed(Range<ImageAddress> range, ImageAddress except) const {
  return any_near(range, [&](const Site& other) {
    return other.state == Site::State::kPlanned && other.address != except &&
           other.window().overlaps(range);
  });
}

bool SiteMap::is_entered(Range<ImageAddress> range, ImageAddress except) const {
  const auto resume = resumes_.lower_bound(range.begin);
  if (resume != resumes_.end() && *resume < range.end) return true;
  return any_near(range, [&](const Site& other) {
    // One that starts no instruction is about to be refused.
    return (other.state == Site::State::kWanted || other.state == Site::State::kPlanned) &&
           other.address != except && range.contains(other.address) &&
           binary_->code->facts().starts.contains(other.address);
  });
}

Neighbours SiteMap::neighbours(ImageAddress address) const {
  return {[this, address](Range<ImageAddress> range) {
            return relays_.intersects(range) || is_claimed(range, address);
          },
          [this, address](Range<ImageAddress> range) { return is_entered(range, address); }};
}

bool SiteMap::can_reuse_recipe(const Site& site) const {
  return site.recipe != nullptr && site.recipe->trampoline.hook() == site.hook &&
         !relays_.intersects(site.window()) && !is_claimed(site.window(), site.address) &&
         !is_entered({site.address + 1, site.recipe->plan().resume()}, site.address);
}

Result<PatchPlan> SiteMap::check(ImageAddress address) const {
  const Site* site = find(address);
  if (site != nullptr && (site->state == Site::State::kPlanned || can_reuse_recipe(*site))) {
    return site->recipe->plan();
  }
  return plan_patch(*binary_->code, address, neighbours(address));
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
  const auto plan = plan_patch(*binary_->code, site.address, neighbours(site.address), site.hook);
  UTRACEFS_TRY(plan);
  return add_recipe(site, *plan);
}

Result<void> SiteMap::add_recipe(Site& site, const PatchPlan& plan) {
  const Image& image = *binary_->image;
  const std::span<const std::uint8_t> code = image.code(plan.site);
  const std::span<const std::uint8_t> padding = image.code(plan.relay().begin);
  const std::uint64_t size = std::max(plan.resume(), plan.patch().end) - plan.site;
  if (size > std::min(code.size(), kLongestWindow) || padding.size() < plan.relay().size()) {
    return Error{EINVAL, "it is not in the file's code", Cause::kUnsafeSite};
  }
  auto blueprint = Blueprint::draw(binary_->fingerprint, plan, site.hook, code.first(plan.length));
  UTRACEFS_TRY(blueprint);
  const std::span<const std::uint8_t> window = code.first(size);
  Recipe& recipe =
      recipes_->emplace_back(Recipe{*std::move(blueprint), {window.begin(), window.end()}});
  std::ranges::copy(padding.first(plan.relay().size()), recipe.under_relay.begin());

  site.recipe = &recipe;
  site.published = false;
  site.reach = std::max(site.reach, static_cast<std::uint8_t>(size));
  resumes_.insert(plan.resume());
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
    auto resume = resumes_.extract(resumes_.find(plan.resume()));
    if (plan_patch(*binary_->code, other.address, no_relays, other.hook)) {
      donor = &other;
    } else {
      resumes_.insert(std::move(resume));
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
