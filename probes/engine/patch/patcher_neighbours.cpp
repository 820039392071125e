// How a Patcher deals with patches that serve several sites, or that are in each other's way.

#include <fmt/core.h>

#include <algorithm>

#include "probes/engine/patch/patcher.h"

namespace utracefs::probes {

bool Patcher::is_served(SiteRef ref) {
  const SiteState& state = state_of(ref);
  return state.patched && state.recipe->trampoline.hook() == site_of(ref).hook;
}

Result<void> Patcher::give_index(SiteState& state) {
  if (state.has_index) return {};
  if (code_.next_index == agent::kMaxSites) {
    return Error{ENOSPC, fmt::format("a process can have at most {} different instructions probed "
                                     "in its life",
                                     agent::kMaxSites)};
  }
  state.index = code_.next_index++;
  state.has_index = true;
  return {};
}

Result<Arenas::Handle> Patcher::trampoline_for(Work& work, SiteRef ref, const Recipe& recipe) {
  CodeBatch::NewTrampoline added{&recipe.trampoline, code_.modules[ref.module].mapping.bias, 0};
  std::optional<Result<Arenas::Handle>> known;
  for_each_served(ref, recipe, [&](SiteRef site) {
    SiteState& state = state_of(site);
    if (state.recipe == &recipe) known = state.trampoline;
    if (const Result<void> given = give_index(state); !given) known = given.error();
    const std::uint32_t index = state.index;
    if (site_of(site).address == recipe.plan().site) {
      added.index = index;
    } else {
      added.guest_indexes.push_back(index);
    }
  });
  return known ? *known : code_.arenas.add(added, work.batch);
}

bool Patcher::add_obstacles(Work& work, SiteRef ref, const Recipe& recipe,
                            std::vector<SiteRef>& displaced) {
  const ModuleCode& code = code_.modules[ref.module];
  const SiteMap& sites = code.file->sites();
  bool any_in_use = false;
  const auto add = [&](const Site& other) {
    const SiteState* state = code.find(other);
    if (state == nullptr || !state->patched) return;
    const Recipe& old = *state->recipe;
    const Range<ImageAddress> relay = recipe.plan().relay();
    if (!old.extent().overlaps(recipe.extent()) &&
        (relay.size() == 0 || !old.extent().overlaps(relay))) {
      return;
    }
    const SiteRef obstacle{ref.module, other.number};
    const bool is_listed = std::ranges::any_of(
        work.batch.restores, [&](const auto& edit) { return edit.recipe == &old; });
    bool is_in_use = false;
    for_each_served(obstacle, old, [&](SiteRef site) {
      if (!state_of(site).wanted || !is_served(site)) return;
      is_in_use = true;
      if (!is_listed && site_of(site).recipe != &recipe) displaced.push_back(site);
    });
    any_in_use = any_in_use || is_in_use;
    if (is_listed) return;
    add_restore(work, obstacle);
    work.batch.restores.back().swapped = is_in_use;
  };
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a recipe's host is in its map
  const Site& host = recipe.plan().guests == 0 ? site_of(ref) : *sites.find(recipe.plan().site);
  add(host);
  if (host.contested) sites.for_each_near(host, add);
  return any_in_use;
}

void Patcher::update_kept(SiteRef ref) {
  if (!state_of(ref).patched) return;
  const Recipe& recipe = *state_of(ref).recipe;
  if (recipe.plan().guests == 0) return;
  bool is_wanted = false;
  for_each_served(ref, recipe, [&](SiteRef site) { is_wanted |= state_of(site).wanted; });
  for_each_served(ref, recipe, [&](SiteRef site) {
    update(state_of(site), [&](SiteState& state) { state.kept = is_wanted && !state.wanted; });
  });
}

}  // namespace utracefs::probes
