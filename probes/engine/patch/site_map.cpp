#include "probes/engine/patch/site_map.h"

#include <algorithm>

namespace utracefs::probes {
namespace {

/// No window is longer.
constexpr std::uint64_t kLongestWindow = 64;

ImageAddress at_most_before(ImageAddress address, std::uint64_t bytes) {
  return address - std::min(address.value, bytes);
}

/// Whether `accept` holds for any site whose window may reach into `range`.
template <typename Sites, typename Accept>
bool any_site_near(Sites& sites, Range<ImageAddress> range, Accept accept) {
  for (auto entry = sites.lower_bound(at_most_before(range.begin, kLongestWindow));
       entry != sites.end() && entry->first < range.end; ++entry) {
    if (accept(entry->second)) return true;
  }
  return false;
}

}  // namespace

void SiteMap::note_trampoline(const PatchPlan& plan) {
  resumes_.insert(plan.resume());
  if (plan.relay_offset != 0) relays_.insert(plan.relay());
}

bool SiteMap::is_claimed(Range<ImageAddress> range, ImageAddress except) const {
  return any_site_near(sites, range, [&](const Site& other) {
    return (other.state == Site::State::kPlanned || other.state == Site::State::kArmed) &&
           other.address != except && other.window().overlaps(range);
  });
}

bool SiteMap::is_entered(Range<ImageAddress> range, ImageAddress except) const {
  const auto resume = resumes_.lower_bound(range.begin);
  if (resume != resumes_.end() && *resume < range.end) return true;
  return any_site_near(sites, range, [&](const Site& other) {
    return other.users > 0 && other.address != except && range.contains(other.address);
  });
}

Neighbours SiteMap::neighbours(ImageAddress address) const {
  return {[this, address](Range<ImageAddress> range) {
            return relays_.intersects(range) || is_claimed(range, address);
          },
          [this, address](Range<ImageAddress> range) { return is_entered(range, address); }};
}

Site* SiteMap::take_back_relay(ImageAddress address,
                               const std::function<bool(const Site&)>& is_unwritten) {
  constexpr std::uint64_t kRelayReach = 128;
  const ImageAddress origin = address + PatchPlan::kShortJumpSize;
  const Range<ImageAddress> reach{at_most_before(origin, kRelayReach), origin + kRelayReach};
  Site* donor = nullptr;
  any_site_near(sites, {at_most_before(reach.begin, kRelayReach), reach.end}, [&](Site& other) {
    if (other.state != Site::State::kPlanned || other.plan.relay_offset == 0 ||
        !reach.contains(other.plan.relay().begin) || !is_unwritten(other)) {
      return false;
    }
    Neighbours no_relays = neighbours(other.address);
    no_relays.taken = [&other, taken = no_relays.taken](Range<ImageAddress> range) {
      return range.begin != other.address || taken(range);
    };
    // No thread has been in its trampoline, so none will resume from there.
    auto resume = resumes_.extract(resumes_.find(other.plan.resume()));
    if (plan_patch(*module->binary->code, other.address, no_relays, other.hook)) {
      donor = &other;
    } else {
      resumes_.insert(std::move(resume));
    }
    return donor != nullptr;
  });
  if (donor != nullptr) {
    relays_.erase(donor->plan.relay());
    donor->trampoline = {};
  }
  return donor;
}

bool SiteMap::can_reuse_plan(const Site& site) const {
  return site.trampoline.value != 0 && !relays_.intersects(site.window()) &&
         !is_claimed(site.window(), site.address) &&
         !is_entered({site.address + 1, site.plan.resume()}, site.address);
}

void SiteMap::lingering_under(const Site& site, std::vector<Site*>& found) {
  for (const Range<ImageAddress> range : {site.window(), site.plan.relay()}) {
    if (range.size() == 0) continue;
    any_site_near(sites, range, [&](Site& other) {
      if (other.state == Site::State::kLingering && other.window().overlaps(range)) {
        found.push_back(&other);
      }
      return false;
    });
  }
}

}  // namespace utracefs::probes
