#include "probes/engine/bind/program_probes.h"

#include <algorithm>

namespace utracefs::probes {

ProgramProbes::ProgramProbes(const ProbeTable& probes, std::shared_ptr<Bindings> bindings,
                             Program program, Bindings::Files files)
    : probes_(probes),
      bindings_(std::move(bindings)),
      program_(std::move(program)),
      files_(std::move(files)),
      uses_(files_.size()) {}

void ProgramProbes::clear() {
  for (const auto& [id, entry] : std::exchange(entries_, {})) {
    for (const Bound& bound : entry.bound) bindings_->release(*bound.binding);
  }
}

ProgramProbes::Progress ProgramProbes::advance(const TimeSlice& slice) {
  if (auto binary = add_hooks()) return {false, std::move(binary)};
  read_changes();
  if (unfollowed_.empty() && unpublished_.empty()) return {true, nullptr};
  // Every site is wanted before any is planned, so that each plan leaves room for the others.
  for (; !unfollowed_.empty(); unfollowed_.pop_front()) {
    if (slice.is_over()) return {};
    if (auto study = unfinished_study(unfollowed_.front())) return {false, nullptr, study};
    if (auto binary = follow(unfollowed_.front())) return {false, std::move(binary)};
  }
  for (const auto& file : files_) {
    while (file->sites().binary().code && file->sites().plan_next()) {
      if (slice.is_over()) return {};
    }
  }
  for (; !unpublished_.empty(); unpublished_.pop_front()) {
    if (slice.is_over()) return {};
    publish(unpublished_.front());
  }
  return {true, nullptr};
}

std::shared_ptr<Binary> ProgramProbes::add_hooks() {
  if (has_hooks_) return nullptr;
  for (const Module& module : program_.modules) {
    if (module.binary->needs_hooks && !module.binary->code) return module.binary;
  }
  for (std::uint32_t module = 0; module < files_.size(); ++module) {
    if (!program_.modules[module].binary->needs_hooks) continue;
    for (const Site* site : files_[module]->hooks()) {
      unpublished_.push_back({module, site->number, Change::kHook});
    }
  }
  has_hooks_ = true;
  return nullptr;
}

void ProgramProbes::read_changes() {
  if (probes_.changes().read(cursor_, [this](ProbeId id) { unfollowed_.push_back(id); })) return;
  unfollowed_.clear();
  for (const auto& [id, entry] : entries_) unfollowed_.push_back(id);
  for (const auto& [id, error] : refusals_) unfollowed_.push_back(id);
  probes_.for_each([this](const Probe& probe) {
    if (probe.enabled) unfollowed_.push_back(probe.id);
  });
}

std::shared_ptr<Study> ProgramProbes::unfinished_study(ProbeId id) const {
  const Probe* const probe = probes_.find(id);
  if (probe == nullptr || !probe->enabled || !probe->spec.study) return nullptr;
  return probe->spec.study->next_question(program_) ? probe->spec.study : nullptr;
}

std::shared_ptr<Binary> ProgramProbes::follow(ProbeId id) {
  Probe* const probe = probes_.find(id);
  if (probe == nullptr || probe->enabled) refusals_.erase(id);
  const auto found = entries_.find(id);
  if (found != entries_.end()) {
    Entry& entry = found->second;
    if (probe != nullptr && entry.bound.front().binding->probe != nullptr) {
      set_enabled(entry, probe->enabled);
      return nullptr;
    }
    unbind(entry);
    entries_.erase(found);
  }
  return probe != nullptr && probe->enabled ? bind(*probe) : nullptr;
}

std::shared_ptr<Binary> ProgramProbes::bind(Probe& probe) {
  const auto sites = probe.sites_in(program_);
  if (!sites) {
    // The nearest symbols are no help with a file, a line or a marker.
    const auto* where = std::get_if<SymbolLocation>(&probe.location);
    const bool tells_why =
        where != nullptr && !where->module.empty() && !where->scope.empty() && !probe.has_matched;
    if (sites.error().cause != Cause::kUnknownSymbol || tells_why) {
      probe.mismatch_reported = true;
      refuse(probe.id, sites.error());
    } else if (!probe.has_matched && !probe.mismatch_reported) {
      unmatched_.push_back(probe.id);
    }
    return nullptr;
  }
  if (sites->empty()) return nullptr;
  probe.has_matched = true;
  for (const ProgramAddress site : *sites) {
    const std::shared_ptr<Binary>& binary = program_.modules[site.module].binary;
    if (!binary->code) return binary;
  }
  Entry entry;
  for (const ProgramAddress site : *sites) {
    auto binding = bindings_->bind(probe, site, program_, files_);
    if (!binding) {
      unbind(entry);
      refuse(probe.id, program_.explain(binding.error(), site));
      return nullptr;
    }
    Binding& bound = *entry.bound.emplace_back(Bound{*std::move(binding), site.module}).binding;
    if (bound.number >= by_number_.size()) {
      by_number_.resize(bound.number + 1);
      special_.resize(bound.number + 1);
    }
    by_number_[bound.number] = &bound;
    special_[bound.number] = bound.pool_shape.objects != 0 || bound.counter.value != 0;
  }
  set_enabled(entries_.emplace(probe.id, std::move(entry)).first->second, true);
  return nullptr;
}

ProgramProbes::SiteUse& ProgramProbes::use_of(std::uint32_t module, const Site& site) {
  std::vector<SiteUse>& uses = uses_[module];
  if (site.number >= uses.size()) uses.resize(site.number + 1);
  return uses[site.number];
}

void ProgramProbes::set_enabled(Entry& entry, bool enabled) {
  const int step = (enabled ? 1 : 0) - (std::exchange(entry.enabled, enabled) ? 1 : 0);
  for (const auto& [binding, module] : entry.bound) {
    use_of(module, *binding->site).probes += step;
    unpublished_.push_back({module, binding->site->number, binding->number});
  }
}

void ProgramProbes::unbind(Entry& entry) {
  set_enabled(entry, false);
  for (const auto& [binding, module] : entry.bound) {
    if (has(*binding)) by_number_[binding->number] = nullptr;
    bindings_->release(*binding);
  }
}

agent::QuickRecords ProgramProbes::quick_records(const FileBindings& file, const Site& site) const {
  constexpr int kMostBindings = 8;
  agent::QuickRecords quick{};
  int count = 0;
  for (const Binding* binding = file.first(site); binding != nullptr; binding = binding->next) {
    if (++count > kMostBindings) return {};
    if (!binding->enabled || !has(*binding)) continue;
    std::uint32_t& offset = binding->on_return ? quick.at_return : quick.at_entry;
    if (offset != 0 || !binding->quick) return {};
    offset = binding->record.offset;
  }
  return quick;
}

void ProgramProbes::publish(Change change) {
  FileBindings& file = *files_[change.module];
  Site& site = file.sites()[change.site];
  SiteUse& use = use_of(change.module, site);
  const bool is_wanted = use.probes > 0 || site.hook != agent::Hook::kNone;
  use.recipe = is_wanted && site.state == Site::State::kPlanned ? site.recipe : nullptr;
  use.quick = quick_records(file, site);
  use.list = file.list_offset(site);
  site.published = site.published || use.recipe != nullptr;
  first_start.reset();
  constexpr std::size_t kLeastKept = 1024;
  changes_.add(change, by_number_.size() + kLeastKept);

  const Binding* binding =
      change.binding < by_number_.size() ? by_number_[change.binding] : nullptr;
  if (site.state == Site::State::kRefused && binding != nullptr && binding->site == &site &&
      binding->enabled) {
    refuse(binding->probe->id, program_.explain(*site.refusal, {change.module, site.address}));
  }
}

void ProgramProbes::refuse(ProbeId probe, Error error) {
  refusals_.insert_or_assign(probe, std::move(error));
  refused_.push_back(probe);
}

const Error* ProgramProbes::refusal(ProbeId probe) const {
  const auto found = refusals_.find(probe);
  return found != refusals_.end() ? &found->second : nullptr;
}

}  // namespace utracefs::probes
