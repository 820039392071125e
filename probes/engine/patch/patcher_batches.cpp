// The batches that a Patcher asks for, and what it makes of their outcomes.

#include <algorithm>

#include "probes/engine/patch/patcher.h"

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
    work.batch.recipe_owners.push_back(module.file->sites().recipe_owner());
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

void Patcher::add_patch(Work& work, SiteRef ref, std::vector<SiteRef>& displaced) {
  // The binary's latest plan, which a neighbour in another program may have changed.
  const Recipe& recipe = *site_of(ref).recipe;
  if (recipe.plan().guests != 0 && !work.shared.insert(&recipe).second) return;
  const Result<Arenas::Handle> trampoline = trampoline_for(work, ref, recipe);
  if (!trampoline) {
    for_each_served(ref, recipe, [&](SiteRef site) {
      if (state_of(site).wanted && (site.site == ref.site || !is_served(site))) {
        refuse(site, trampoline.error());
      }
    });
    return;
  }
  const Mapping& mapping = code_.modules[ref.module].mapping;
  CodeBatch::Edit edit{&recipe, mapping.bias, code_.arenas.address(*trampoline)};
  edit.swapped = add_obstacles(work, ref, recipe, displaced) || is_served(ref);
  work.patches.push_back({ref, *trampoline, mapping.id});
  work.batch.patches.push_back(edit);
}

Patcher::Work Patcher::arm(Which which) {
  Work work = work_on(code_);
  work.patches.reserve(queued_.size());
  work.batch.patches.reserve(queued_.size());

  std::vector<SiteRef> displaced;
  for (const SiteRef ref : std::exchange(queued_, {})) {
    if (which == Which::kHooks && site_of(ref).hook == agent::Hook::kNone) {
      queued_.push_back(ref);
      continue;
    }
    SiteState& state = state_of(ref);
    state.queued = false;
    if (state.wanted && !is_served(ref)) add_patch(work, ref, displaced);
  }
  while (!displaced.empty()) {
    for (const SiteRef ref : std::exchange(displaced, {})) add_patch(work, ref, displaced);
  }
  return work;
}

Stencil::Addresses Patcher::addresses() const {
  Stencil::Addresses addresses = code_.arenas.addresses();
  for (const ModuleCode& code : code_.modules) {
    addresses.modules.push_back({code.mapping.bias, code.file->sites().binary().image});
  }
  return addresses;
}

Patcher::Work Patcher::arm_new_program() {
  const bool makes_stencil = is_new_ && !has_refusals() && !program_->first_start;
  auto before = makes_stencil ? std::optional(addresses()) : std::nullopt;
  Work work = arm(Which::kAll);
  work.addresses = std::move(before);
  return work;
}

Patcher::Work Patcher::replay(std::shared_ptr<const FirstStart> start) const {
  Work work;
  work.replay = std::move(start);
  work.addresses = addresses();
  return work;
}

void Patcher::Work::write(const Process& process) {
  if (replay) {
    const Result<bool> written =
        replay->stencil.write(process, addresses.value(), batch.allow_pause, tell_agent);
    replayed = written && *written;
    outcome.emplace().writes = replayed ? replay->writes : 0;
    return;
  }
  outcome = write_batch(process, batch);
  if (addresses && outcome->failed_patches.empty()) stencil = Stencil::of(batch, *addresses);
}

void Patcher::take_over(const FirstStart& start) {
  code_.arenas.set_used(start.stencil.arenas_used());
  code_.next_index = start.next_index;
  for (std::size_t module = 0; module < start.sites.size(); ++module) {
    code_.modules[module].sites = start.sites[module];
    for (const SiteState& state : start.sites[module]) count(state);
  }
}

void Patcher::keep_stencil(Work& work) {
  if (!work.stencil || !program_ || program_->changes().has_news(cursor_) || has_refusals() ||
      !refused_hooks_.empty()) {
    return;
  }
  FirstStart start{*std::move(work.stencil), {}, code_.next_index, work.patches.size()};
  for (const ModuleCode& code : code_.modules) {
    for (SiteState& state : start.sites.emplace_back(code.sites)) {
      state.wanted = state.hook_only = state.kept = false;
    }
  }
  program_->first_start = std::make_shared<const FirstStart>(std::move(start));
}

Patcher::Work Patcher::restore() {
  Work work = work_on(code_);
  work.restores.reserve(lingering_);
  work.batch.restores.reserve(lingering_);
  for (std::uint32_t module = 0; module < code_.modules.size(); ++module) {
    const std::vector<SiteState>& sites = code_.modules[module].sites;
    for (std::uint32_t site = 0; site < sites.size(); ++site) {
      if (sites[site].lingers() &&
          sites[site].recipe->plan().site == site_of({module, site}).address) {
        add_restore(work, {module, site});
      }
    }
  }
  return work;
}

Result<void> Patcher::finish(Work& work) {
  if (work.outcome || !work.replay) is_new_ = false;
  if (work.replayed) take_over(*work.replay);
  if (!work.outcome || !work.outcome->added_trampolines) code_.arenas.take_back(work.batch);
  if (!work.outcome) {
    for (std::size_t i = 0; i < work.patches.size(); ++i) {
      for_each_served(work.patches[i].site, *work.batch.patches[i].recipe,
                      [this](SiteRef site) { queue(site, state_of(site)); });
    }
    return Error{EBUSY, "the process is starting, or unloading a library", Cause::kTryAgain};
  }
  const BatchOutcome& outcome = *work.outcome;
  const auto restore_errors = errors_by_edit(outcome.failed_restores, work.restores.size());
  const Error* failure = nullptr;
  for (std::size_t i = 0; i < work.restores.size(); ++i) {
    if (restore_errors[i] == nullptr) {
      for_each_served(work.restores[i], *work.batch.restores[i].recipe, [this](SiteRef site) {
        update(state_of(site), [](SiteState& state) { state.patched = state.kept = false; });
      });
    } else if (work.patches.empty() && (failure == nullptr || failure->cause != Cause::kTryAgain)) {
      failure = restore_errors[i];
    }
  }

  const auto patch_errors = errors_by_edit(outcome.failed_patches, work.patches.size());
  for (std::size_t i = 0; i < work.patches.size(); ++i) {
    const Recipe& recipe = *work.batch.patches[i].recipe;
    const Error* error = patch_errors[i];
    for_each_served(work.patches[i].site, recipe, [&](SiteRef ref) {
      SiteState& state = state_of(ref);
      if (outcome.added_trampolines && !state.patched) {
        state.recipe = &recipe;
        state.trampoline = work.patches[i].trampoline;
      }
      if (error == nullptr) {
        update(state, [](SiteState& site) { site.patched = true; });
      } else if (error->cause == Cause::kTryAgain) {
        queue(ref, state);
        failure = error;
      } else if (state.wanted && !is_served(ref)) {
        refuse(ref, *error);
      }
    });
    update_kept(work.patches[i].site);
  }
  keep_stencil(work);
  return failure != nullptr ? Result<void>(*failure) : Result<void>();
}

void Patcher::refuse_queued(const Error& error) {
  for (const SiteRef ref : std::exchange(queued_, {})) {
    SiteState& state = state_of(ref);
    state.queued = false;
    if (state.wanted && !is_served(ref)) refuse(ref, error);
  }
}

}  // namespace utracefs::probes
