// How a SiteMap gives one patch to sites that are too close for a jump each.

#include <set>

#include "probes/code/planner.h"
#include "probes/engine/plan/site_map.h"

namespace utracefs::probes {

std::optional<PatchPlan> SiteMap::shared_plan(ImageAddress address) const {
  for (const ImageAddress host : possible_hosts(*binary_->code, address)) {
    if (const auto plan = shared_plan_at(host, address)) return plan;
  }
  return std::nullopt;
}

std::optional<PatchPlan> SiteMap::shared_plan_at(ImageAddress host, ImageAddress address) const {
  // The window may take in other patches, but a relay needs bytes that are free.
  const Neighbours fixed{[&](Range<ImageAddress> range) {
                           return relays_.intersects(range) ||
                                  (range.begin != host && is_claimed(range, {}));
                         },
                         [this](Range<ImageAddress> range) { return is_resumed(range); }};
  for (ImageAddress last = address;;) {
    Result<PatchPlan> plan = plan_patch_through(*binary_->code, host, last, fixed);
    if (!plan) return std::nullopt;
    auto sites = sites_under({host, std::max(plan->resume(), plan->patch().end)});
    if (!sites) return std::nullopt;
    sites->insert({host, address});
    if (*sites->begin() < host) return std::nullopt;
    if (*sites->rbegin() > last) {
      last = *sites->rbegin();
      continue;
    }
    for (const ImageAddress site : *sites) {
      if (site != host) plan->guests |= std::uint64_t{1} << (site - host);
    }
    return *plan;
  }
}

std::optional<std::set<ImageAddress>> SiteMap::sites_under(Range<ImageAddress> window) const {
  std::set<ImageAddress> sites;
  const Recipe* in_use = nullptr;
  const bool is_barred = any_near(window, [&](const Site& other) {
    if (other.state != Site::State::kPlanned) {
      if (!window.contains(other.address)) return false;
      if (is_wanted(other)) sites.insert(other.address);
      return other.hook != agent::Hook::kNone;
    }
    if (!other.window().overlaps(window)) return false;
    // Those that are idle stay, or turning probes on and off would make ever more recipes.
    other.recipe->plan().for_each_site([&](ImageAddress site) { sites.insert(site); });
    // A thread that came back from one of two old trampolines would pass the other's sites unseen.
    const Recipe* const earlier = other.published ? std::exchange(in_use, other.recipe) : nullptr;
    return other.hook != agent::Hook::kNone || (earlier != nullptr && earlier != other.recipe);
  });
  if (is_barred) return std::nullopt;
  return sites;
}

}  // namespace utracefs::probes
