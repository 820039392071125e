// The batches that a Patcher asks for, and what it makes of their outcomes.

#include <algorithm>

#include "probes/engine/patch/patcher.h"
#include "probes/libc/loaded_files.h"

namespace utracefs::probes {
namespace {

/// By edit, why it failed, or null.
std::vector<const Error*> errors_by_edit(std::span<const BatchOutcome::Failure> failures,
                                         std::size_t edits) {
  std::vector<const Error*> errors(edits);
  for (const BatchOutcome::Failure& failure : failures) errors[failure.edit] = &failure.error;
  return errors;
}

Patcher::Work work_on(const CodeState& code) {
  Patcher::Work work;
  for (const ModuleCode& module : code.modules) {
    if (module.sites.empty()) continue;
    const SiteMap& sites = module.file->sites();
    work.batch.modules.push_back({module.mapping.bias, sites.binary().image, sites.recipe_owner()});
  }
  return work;
}

}  // namespace

bool Patcher::has_queued(Which which) const {
  return std::ranges::any_of(queued_, [&](SiteRef ref) {
    return code_.modules[ref.module].sites[ref.site].wanted &&
           (which == Which::kAll || site_of(ref).hook != agent::Hook::kNone);
  });
}

void Patcher::add_restore(Work& work, SiteRef ref) {
  const ModuleCode& code = code_.modules[ref.module];
  const SiteState& state = state_of(ref);
  work.restores.push_back(ref);
  work.batch.restores.push_back(
      {state.recipe, code.mapping.bias, code_.arenas.address(state.trampoline)});
}

void Patcher::add_obstacles(Work& work, SiteRef ref, const Recipe& recipe) {
  const Site& site = site_of(ref);
  const auto add = [&](std::uint32_t number) {
    const bool is_listed = std::ranges::any_of(work.restores, [&](SiteRef other) {
      return other.module == ref.module && other.site == number;
    });
    if (!is_listed) add_restore(work, {ref.module, number});
  };
  if (state_of(ref).patched) add(ref.site);
  const ModuleCode& code = code_.modules[ref.module];
  code.file->sites().for_each_near(site, [&](const Site& other) {
    const SiteState* state = code.find(other);
    if (state == nullptr || !state->patched) return;
    const Range<ImageAddress> taken = state->recipe->extent();
    const Range<ImageAddress> relay = recipe.plan().relay();
    if (taken.overlaps(recipe.extent()) || (relay.size() != 0 && taken.overlaps(relay))) {
      add(other.number);
    }
  });
}

Patcher::Work Patcher::arm(Which which) {
  Work work = work_on(code_);
  work.patches.reserve(queued_.size());
  work.batch.patches.reserve(queued_.size());

  const std::vector<SiteRef> queued = std::exchange(queued_, {});
  const auto use_of = [this](SiteRef ref) -> const auto& {
    return program_->uses(ref.module)[ref.site];
  };
  for (std::size_t i = 0; i < queued.size(); ++i) {
    // A new process comes through here for every probe, and finds no recipe in the cache.
    constexpr std::size_t kAhead = 16;
    if (i + kAhead < queued.size()) __builtin_prefetch(use_of(queued[i + kAhead]).recipe);
    const SiteRef ref = queued[i];
    if (which == Which::kHooks && site_of(ref).hook == agent::Hook::kNone) {
      queued_.push_back(ref);
      continue;
    }
    SiteState& state = state_of(ref);
    state.queued = false;
    if (!state.wanted) continue;
    const Recipe& recipe = *use_of(ref).recipe;
    if (state.patched && state.recipe == &recipe) continue;
    const std::uint64_t bias = code_.modules[ref.module].mapping.bias;
    const Result<Arenas::Handle> trampoline =
        state.recipe == &recipe
            ? state.trampoline
            : code_.arenas.add({&recipe.trampoline, bias, state.index}, work.batch);
    if (!trampoline) {
      refuse(ref, trampoline.error());
      continue;
    }
    if (state.patched || use_of(ref).contested) add_obstacles(work, ref, recipe);
    work.patches.push_back({ref, *trampoline, code_.modules[ref.module].mapping.id});
    work.batch.patches.push_back({&recipe, bias, code_.arenas.address(*trampoline)});
  }
  return work;
}

Patcher::Work Patcher::restore() {
  Work work = work_on(code_);
  for (std::uint32_t module = 0; module < code_.modules.size(); ++module) {
    const std::vector<SiteState>& sites = code_.modules[module].sites;
    for (std::uint32_t site = 0; site < sites.size(); ++site) {
      if (sites[site].lingers()) add_restore(work, {module, site});
    }
  }
  return work;
}

Result<void> Patcher::finish(const Work& work) {
  if (!work.outcome || !work.outcome->added_trampolines) code_.arenas.take_back(work.batch);
  if (!work.outcome) {
    for (const Arming& arming : work.patches) queue(arming.site, state_of(arming.site));
    return loader_is_busy();
  }
  const BatchOutcome& outcome = *work.outcome;
  const auto restore_errors = errors_by_edit(outcome.failed_restores, work.restores.size());
  const Error* failure = nullptr;
  for (std::size_t i = 0; i < work.restores.size(); ++i) {
    if (restore_errors[i] == nullptr) {
      update(state_of(work.restores[i]), [](SiteState& state) { state.patched = false; });
    } else if (work.patches.empty() && (failure == nullptr || failure->cause != Cause::kTryAgain)) {
      failure = restore_errors[i];
    }
  }

  const auto patch_errors = errors_by_edit(outcome.failed_patches, work.patches.size());
  for (std::size_t i = 0; i < work.patches.size(); ++i) {
    const auto [ref, trampoline, load] = work.patches[i];
    const Error* error = patch_errors[i];
    SiteState& state = state_of(ref);
    if (outcome.added_trampolines && !state.patched) {
      state.recipe = work.batch.patches[i].recipe;
      state.trampoline = trampoline;
    }
    if (error == nullptr) {
      update(state, [](SiteState& site) { site.patched = true; });
    } else if (error->cause == Cause::kTryAgain) {
      queue(ref, state);
      failure = error;
    } else {
      refuse(ref, *error);
    }
  }
  return failure != nullptr ? Result<void>(*failure) : Result<void>();
}

void Patcher::refuse_queued(const Error& error) {
  for (const SiteRef ref : std::exchange(queued_, {})) {
    SiteState& state = state_of(ref);
    state.queued = false;
    if (state.wanted) refuse(ref, error);
  }
}

}  // namespace utracefs::probes
