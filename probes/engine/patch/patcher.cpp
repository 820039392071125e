// How a Patcher follows its modules and its probes. patcher_batches.cpp has its batches.

#include "probes/engine/patch/patcher.h"

#include <algorithm>

#include "probes/engine/patch/counters.h"

namespace utracefs::probes {

void Patcher::inherit(const Patcher& parent) {
  is_new_ = false;
  code_ = parent.code_;
  counter_notes_ = parent.counter_notes_;
  start_afresh();
}

Result<void> Patcher::set_modules(const ModuleList& list, const agent::AgentInfo& info,
                                  const History& history) {
  is_new_ = is_new_ && code_.modules.empty() && history.arenas_used.empty();
  counter_notes_ = {info.raised_counters};
  code_.arenas.update(info, history.arenas_used);
  code_.next_index = std::max(code_.next_index, history.next_index);
  Result<void> result = code_.set_modules(list, history, *bindings_, [this](ModuleCode& code) {
    for (SiteState& state : code.sites) {
      if (!state.has_index) continue;
      tables_.set_site(state.index, {});
      if (state.counter_raised) Counters(process_->memory(), counter_notes_).forget(state.index);
      state = {state.recipe, state.trampoline, state.index, true};
    }
  });
  start_afresh();
  return result;
}

void Patcher::start_afresh() {
  program_.reset();
  queued_.clear();
  lingering_ = armed_ = 0;
  for (ModuleCode& code : code_.modules) {
    tables_.set_bias(*code.file, code.mapping.bias);
    for (SiteState& state : code.sites) {
      state.queued = false;
      count(state);
    }
  }
}

std::map<std::uint64_t, Patch> Patcher::witnesses() const {
  std::map<std::uint64_t, Patch> found;
  for (const ModuleCode& code : code_.modules) {
    const auto site =
        std::ranges::find_if(code.sites, [](const SiteState& state) { return state.patched; });
    if (site != code.sites.end())
      found[code.mapping.id] = site->recipe->original(code.mapping.bias);
  }
  return found;
}

void Patcher::follow(const std::shared_ptr<ProgramProbes>& program) {
  if (program_ != program) {
    program_ = program;
    cursor_ = {};
  }
  if (code_.next_index != 0 && program->changes().has_news(cursor_)) is_new_ = false;
  const auto follow_change = [this](ProgramProbes::Change change) {
    if (change.binding != ProgramProbes::Change::kHook) follow_binding(change.binding);
    follow_site({change.module, change.site});
  };
  if (program->changes().read(cursor_, follow_change)) return;

  const auto bindings = std::max<std::size_t>(program->bindings().size(), tables_.binding_limit());
  for (std::uint32_t number = 0; number < bindings; ++number) follow_binding(number);
  for (std::uint32_t module = 0; module < code_.modules.size(); ++module) {
    const std::size_t sites =
        std::max(program->uses(module).size(), code_.modules[module].sites.size());
    for (std::uint32_t site = 0; site < sites; ++site) follow_site({module, site});
  }
}

void Patcher::follow_binding(std::uint32_t number) {
  const std::span<Binding* const> bindings = program_->bindings();
  const Binding* binding = number < bindings.size() ? bindings[number] : nullptr;
  if (binding == nullptr) {
    tables_.dismiss(number);
    return;
  }
  if (!refusals_.empty() && binding->enabled) refusals_.erase(binding->probe_id);
  if (!program_->is_special(number)) {
    tables_.admit(number);
    return;
  }
  if (!binding->enabled) return;
  if (binding->counter.value != 0) counters_due_.push_back(binding->shared_from_this());
  if (binding->pool_shape.objects == 0) {
    tables_.admit(number);
  } else if (const auto admitted = tables_.admit_with_pool(*binding); !admitted) {
    refuse(*binding, admitted.error());
  }
}

void Patcher::follow_site(SiteRef ref) {
  const std::span<const ProgramProbes::SiteUse> uses = program_->uses(ref.module);
  const auto use = ref.site < uses.size() ? uses[ref.site] : ProgramProbes::SiteUse();
  SiteState& state = state_of(ref);
  if (!state.has_index) {
    if (use.recipe == nullptr) return;
    if (const Result<void> given = give_index(state); !given) {
      refuse(ref, given.error());
      return;
    }
  }
  tables_.set_site(state.index, use);
  update(state, [&](SiteState& site) {
    site.wanted = use.recipe != nullptr;
    site.hook_only = site.wanted && use.probes == 0;
  });
  update_kept(ref);
  if (state.wanted && !is_served(ref)) queue(ref, state);
}

void Patcher::queue(SiteRef ref, SiteState& state) {
  if (!state.queued) queued_.push_back(ref);
  state.queued = true;
}

void Patcher::release_all() {
  for (std::uint32_t number = 0; number < tables_.binding_limit(); ++number) {
    tables_.dismiss(number);
  }
  for (ModuleCode& code : code_.modules) {
    for (SiteState& state : code.sites) {
      if (state.has_index) tables_.set_site(state.index, {});
      state.wanted = state.hook_only = state.kept = false;
    }
  }
  counters_due_.clear();
  start_afresh();
}

std::optional<ControlTables::Pool> Patcher::drop(const Binding& retired) {
  tables_.dismiss(retired.number);
  if (!refusals_.empty()) refusals_.erase(retired.probe_id);
  const ModuleCode* code = code_.module_of(*retired.file);
  const SiteState* state = code != nullptr ? code->find(*retired.site) : nullptr;
  if (state != nullptr && state->has_index) {
    tables_.forget_quick_record(state->index, retired.record.offset);
  }
  return retired.pool_shape.objects != 0 ? tables_.close_pool(retired.number) : std::nullopt;
}

bool Patcher::raise_counters() {
  bool raised = false;
  for (const auto& binding : std::exchange(counters_due_, {})) {
    ModuleCode* code = binding->enabled ? code_.module_of(*binding->file) : nullptr;
    if (code == nullptr) continue;
    SiteState& state = code->at(binding->site->number);
    if (!state.patched || state.counter_raised) continue;
    state.counter_raised = raised = true;
    Counters(process_->memory(), counter_notes_)
        .raise(state.index, code->mapping.remote(binding->site->address),
               code->mapping.remote(binding->counter));
  }
  return raised;
}

bool Patcher::lower_counter(const Binding& disabled) {
  ModuleCode* code = code_.module_of(*disabled.file);
  if (code == nullptr || !code->at(disabled.site->number).counter_raised) return false;
  for (const Binding* other = disabled.file->first(*disabled.site); other != nullptr;
       other = other->next) {
    if (other->enabled && other->counter.value != 0) return false;
  }
  lower_counter(*code, *disabled.site, code->at(disabled.site->number));
  return true;
}

void Patcher::lower_counters() {
  for (ModuleCode& code : code_.modules) {
    for (std::uint32_t site = 0; site < code.sites.size(); ++site) {
      lower_counter(code, code.file->sites()[site], code.sites[site]);
    }
  }
}

void Patcher::lower_counter(const ModuleCode& code, const Site& site, SiteState& state) {
  if (!state.counter_raised) return;
  state.counter_raised = false;
  Counters(process_->memory(), counter_notes_)
      .lower(state.index, code.mapping.remote(site.address));
}

void Patcher::refuse(SiteRef ref, const Error& error) {
  update(state_of(ref), [](SiteState& state) { state.wanted = state.hook_only = false; });
  update_kept(ref);
  if (!program_) return;
  const Site& site = site_of(ref);
  const FileBindings& file = *code_.modules[ref.module].file;
  for (const HookSite& hook : file.sites().binary().hooks.sites) {
    if (hook.address == site.address) refused_hooks_.push_back({hook, error});
  }
  for (const Binding* binding = file.first(site); binding != nullptr; binding = binding->next) {
    if (binding->enabled && program_->has(*binding)) refuse(*binding, error);
  }
}

void Patcher::refuse(const Binding& binding, const Error& error) {
  const auto module =
      static_cast<std::uint32_t>(code_.module_of(*binding.file) - code_.modules.data());
  refusals_.insert_or_assign(binding.probe_id,
                             program_->program().explain(error, {module, binding.site->address}));
  refused_.push_back(binding.probe_id);
}

const Error* Patcher::refusal(ProbeId probe) const {
  const auto found = refusals_.find(probe);
  return found != refusals_.end() ? &found->second : nullptr;
}

}  // namespace utracefs::probes
