// The states of sites. patcher_write.cpp has the batches that change code.

#include "probes/engine/patch/patcher.h"

#include <fmt/core.h>

#include <algorithm>

#include "probes/abi/layout.h"

namespace utracefs::probes {

Result<void> Patcher::update(const agent::AgentInfo& info) {
  return arenas_.update(
      info, [this](RemoteAddress at, const TrampolineHeader& header) { recover(at, header); });
}

void Patcher::recover(RemoteAddress trampoline, const TrampolineHeader& header) {
  SiteMap& map = maps_[{header.fingerprint, header.address.value - header.plan.site.value}];
  map.note_trampoline(header.plan);
  // A site gets a new plan only while it is idle, so only its last can be in place.
  Site& site = map.sites[header.plan.site];
  site.map = &map;
  site.address = header.plan.site;
  site.index = header.index();
  site.hook = header.hook();
  site.plan = header.plan;
  site.trampoline = trampoline;
  site.raised_counter = {header.raised_counter};
  next_index_ = std::max(next_index_, site.index + 1);
}

const SiteMap* Patcher::find_map(const Module& module) const {
  const auto found = maps_.find({module.binary->fingerprint, module.bias});
  return found != maps_.end() ? &found->second : nullptr;
}

void Patcher::add_module(const Module& module) {
  SiteMap& map = maps_[{module.binary->fingerprint, module.bias}];
  map.module = &module;
  CodeEditor editor(process_.memory());
  for (auto& [address, site] : map.sites) {
    if (site.trampoline.value == 0) continue;
    const Patch patch = site_patch(site.plan, module.bias, site.trampoline);
    if (module.image().code(address).size() >= site.window().size() &&
        site.plan.patch().end <= site.window().end && editor.holds(patch.address, patch.code())) {
      set_state(site, Site::State::kLingering);
      set_counter(site, {});
    }
    site.raised_counter = {};
  }
}

void Patcher::remove_module(const Module& module) {
  const auto found = maps_.find({module.binary->fingerprint, module.bias});
  if (found == maps_.end()) return;
  std::erase_if(hooks_, [&](const Site* site) { return site->map == &found->second; });
  for (auto& [address, site] : found->second.sites) {
    site.users = 0;
    site.held_by_hook = false;
    site.raised_counter = {};
    set_state(site, Site::State::kIdle);
  }
  found->second.module = nullptr;
  if (found->second.sites.empty()) maps_.erase(found);
}

bool Patcher::was_reloaded(const Module& module) const {
  const SiteMap* map = find_map(module);
  if (map == nullptr) return false;
  CodeEditor editor(process_.memory());
  bool any_patched = false;
  for (const auto& [address, site] : map->sites) {
    if (!site.is_patched()) continue;
    const Patch patch = site_patch(site.plan, module.bias, site.trampoline);
    if (!editor.holds(patch.address,
                      module.image().code(site.plan.patch().begin).first(patch.size))) {
      return false;
    }
    any_patched = true;
  }
  return any_patched;
}

const Site* Patcher::find_site(Spot spot) const {
  const SiteMap* map = find_map(*spot.module);
  if (map == nullptr) return nullptr;
  const auto found = map->sites.find(spot.address);
  return found != map->sites.end() ? &found->second : nullptr;
}

Result<PatchPlan> Patcher::check(Spot spot) const {
  static const SiteMap no_sites;
  const SiteMap* map = find_map(*spot.module);
  if (map == nullptr) map = &no_sites;
  const Site* site = find_site(spot);
  if (site != nullptr && (site->is_patched() || map->can_reuse_plan(*site))) return site->plan;
  return plan_patch(*spot.module->binary->code, spot.address, map->neighbours(spot.address));
}

Result<Site*> Patcher::site_at(Spot spot) {
  SiteMap& map = maps_[{spot.module->binary->fingerprint, spot.module->bias}];
  const auto next = map.sites.lower_bound(spot.address);
  if (next != map.sites.end() && next->first == spot.address) return &next->second;
  if (next_index_ >= agent::kMaxSites) {
    return Error{ENOSPC, fmt::format("a process can have at most {} different instructions probed "
                                     "in its life",
                                     agent::kMaxSites)};
  }
  Site& site = map.sites.emplace_hint(next, spot.address, Site())->second;
  site.map = &map;
  site.address = spot.address;
  site.index = next_index_++;
  return &site;
}

void Patcher::set_state(Site& site, Site::State state) {
  if (site.state == state) return;
  patched_count_ -= site.is_patched() ? 1 : 0;
  lingering_count_ -= site.state == Site::State::kLingering ? 1 : 0;
  site.state = state;
  patched_count_ += site.is_patched() ? 1 : 0;
  if (state == Site::State::kWanted) wanted_.push_back(&site);
  if (state == Site::State::kLingering) {
    lingering_.push_back(&site);
    ++lingering_count_;
  }
  if (lingering_count_ == 0) lingering_.clear();
}

void Patcher::acquire(Site& site) {
  if (site.users++ > 0) return;
  set_state(site, site.is_patched() ? Site::State::kArmed : Site::State::kWanted);
}

void Patcher::release(Site& site) {
  if (--site.users > 0) return;
  set_state(site, site.is_patched() ? Site::State::kLingering : Site::State::kIdle);
}

void Patcher::set_counter(Site& site, RemoteAddress counter) {
  if (counter == site.raised_counter || site.trampoline.value == 0) return;
  const RemoteMemory& memory = process_.memory();
  const auto add = [&](RemoteAddress at, int step) {
    const auto value = memory.load<std::int16_t>(at);
    if (!value || *value + step < 0) return;
    static_cast<void>(memory.store(at, static_cast<std::int16_t>(*value + step)));
  };
  if (site.raised_counter.value != 0) add(site.raised_counter, -1);
  site.raised_counter = counter;
  static_cast<void>(
      memory.store(site.trampoline + offsetof(TrampolineHeader, raised_counter), counter));
  if (counter.value != 0) add(counter, 1);
}

Result<void> Patcher::add_hook(Spot spot, agent::Hook hook) {
  const auto site = site_at(spot);
  if (!site) return site.error();
  if ((*site)->held_by_hook) return {};
  if ((*site)->trampoline.value != 0 && (*site)->hook != hook) {
    return Error{EBUSY, "a probe has been there"};
  }
  (*site)->hook = hook;
  (*site)->held_by_hook = true;
  acquire(**site);
  hooks_.push_back(*site);
  return {};
}

void Patcher::drop_hook(Site& site) {
  if (!std::exchange(site.held_by_hook, false)) return;
  std::erase(hooks_, &site);
  release(site);
}

void Patcher::release_hooks() {
  while (!hooks_.empty()) drop_hook(*hooks_.back());
}

std::uint64_t Patcher::armed_sites() const {
  const auto is_only_a_hook = [](const Site* site) {
    return site->is_patched() && site->users == 1;
  };
  return patched_count_ - static_cast<std::uint64_t>(std::ranges::count_if(hooks_, is_only_a_hook));
}

}  // namespace utracefs::probes
