#include "probes/engine/bind/placed_probes.h"

#include <algorithm>

namespace utracefs::probes {

std::shared_ptr<Binary> PlacedProbes::enable(const std::shared_ptr<Registration>& probe) {
  if (const auto known = entries_.find(probe->id); known != entries_.end()) {
    known->second.refusal.reset();
  }
  const auto spots = resolve(probe->place, modules_);
  if (!spots) {
    // Other targets have the symbol, or this one may load it later.
    if (spots.error().cause != Cause::kUnknownSymbol) {
      note_refusal(probe->id, entries_[probe->id], spots.error());
    }
    return nullptr;
  }
  if (spots->empty()) return nullptr;
  for (const Spot& spot : *spots) {
    if (!spot.module->binary->code) return spot.module->binary;
  }
  Entry& entry = entries_[probe->id];
  for (const Spot& spot : *spots) {
    if (const auto bound = bind(probe, spot, entry); !bound) {
      disable(*probe);
      note_refusal(probe->id, entry, at_site(bound.error(), spot));
      break;
    }
  }
  return nullptr;
}

Result<void> PlacedProbes::bind(const std::shared_ptr<Registration>& probe, Spot spot,
                                Entry& entry) {
  if (probe->spec.on_return) UTRACEFS_TRY(check_return_probe(spot, modules_));
  const auto site = patcher_.site_at(spot);
  if (!site) return site.error();
  const auto known = std::ranges::find(entry.bindings, *site, &Binding::site);
  if (known != entry.bindings.end()) {
    set_enabled(**known, true);
    return {};
  }

  RemoteAddress counter;
  const auto* file = std::get_if<FileLocation>(&probe->place);
  if (file != nullptr && file->counter_offset != 0) {
    const auto address = spot.module->image().address_of_offset(file->counter_offset);
    if (!address || !spot.module->image().code(*address).empty()) {
      return Error{EINVAL, "its reference counter is not in the file's data"};
    }
    counter = spot.module->remote(*address);
  }
  const auto program = compile_fetches(probe->spec, spot, modules_);
  if (!program) return program.error();
  auto binding = bindings_.create(probe, **site, *program);
  if (!binding) return binding.error();
  (*binding)->counter = counter;
  set_enabled(*entry.bindings.emplace_back(*std::move(binding)), true);
  return {};
}

void PlacedProbes::set_enabled(Binding& binding, bool enabled) {
  if (std::exchange(binding.enabled, enabled) == enabled) return;
  Site& site = *binding.site;
  if (enabled) {
    patcher_.acquire(site);
  } else {
    patcher_.release(site);
  }
  bindings_.update(binding);
  if (binding.counter.value == 0) return;
  if (enabled) {
    counters_to_raise_.push_back(binding.probe->id);
    return;
  }
  for (const Binding* other = site.newest; other != nullptr; other = other->older) {
    if (other->enabled && other->counter.value != 0) return;
  }
  // The module may just have been unloaded, and then the address is no longer the counter's.
  static_cast<void>(modules_.while_pinned([&]() -> Result<void> {
    patcher_.set_counter(site, {});
    return {};
  }));
}

void PlacedProbes::raise_counters() {
  for (const ProbeId probe : std::exchange(counters_to_raise_, {})) {
    const auto found = entries_.find(probe);
    if (found == entries_.end()) continue;
    for (const auto& binding : found->second.bindings) {
      if (binding->enabled) patcher_.set_counter(*binding->site, binding->counter);
    }
  }
}

void PlacedProbes::disable(const Registration& probe) {
  const auto found = entries_.find(probe.id);
  if (found == entries_.end()) return;
  for (const auto& binding : found->second.bindings) set_enabled(*binding, false);
}

void PlacedProbes::update(const Registration& probe) {
  const auto found = entries_.find(probe.id);
  if (found == entries_.end()) return;
  for (const auto& binding : found->second.bindings) bindings_.update(*binding);
}

void PlacedProbes::retire(std::unique_ptr<Binding> binding) {
  set_enabled(*binding, false);
  binding->probe->former_misses += bindings_.misses(*binding);
  bindings_.retire(std::move(binding));
}

void PlacedProbes::remove(const Registration& probe) {
  const auto entry = entries_.extract(probe.id);
  if (entry.empty()) return;
  for (auto& binding : entry.mapped().bindings) {
    set_enabled(*binding, false);
    bindings_.retire(std::move(binding));
  }
}

void PlacedProbes::remove_from(const Module& module) {
  for (auto& [id, entry] : entries_) {
    for (auto& binding : entry.bindings) {
      if (binding->site->map->module != &module) continue;
      binding->counter = {};  // it went with the module
      retire(std::move(binding));
    }
    std::erase(entry.bindings, nullptr);
  }
}

void PlacedProbes::remove_all() {
  for (auto& [id, entry] : std::exchange(entries_, {})) {
    for (auto& binding : entry.bindings) retire(std::move(binding));
  }
}

bool PlacedProbes::is_affected_by(const Registration& probe,
                                  std::span<const Module* const> added) const {
  const auto found = entries_.find(probe.id);
  if (found == entries_.end() || (found->second.bindings.empty() && !found->second.refusal)) {
    return true;
  }
  return std::ranges::any_of(added, [&](const Module* module) {
    return names_module(probe.place, *module) ||
           (probe.spec.on_return && forbids_return_probes(*module));
  });
}

void PlacedProbes::note_refusal(ProbeId probe, Entry& entry, Error error) {
  entry.refusal = std::make_unique<Error>(std::move(error));
  new_refusals_.push_back(probe);
}

void PlacedProbes::refuse(Site& site, const Error& error) {
  const Error reason = at_site(error, {site.map->module, site.address});
  for (Binding* binding = site.newest; binding != nullptr; binding = binding->older) {
    if (!binding->enabled) continue;
    set_enabled(*binding, false);
    note_refusal(binding->probe->id, entries_[binding->probe->id], reason);
  }
  patcher_.drop_hook(site);
}

const Error* PlacedProbes::refusal(ProbeId probe) const {
  const auto found = entries_.find(probe);
  return found != entries_.end() ? found->second.refusal.get() : nullptr;
}

std::uint64_t PlacedProbes::misses(ProbeId probe) const {
  std::uint64_t count = 0;
  if (const auto found = entries_.find(probe); found != entries_.end()) {
    for (const auto& binding : found->second.bindings) count += bindings_.misses(*binding);
  }
  return count;
}

void PlacedProbes::describe(const Registration& probe, pid_t pid,
                            std::vector<SiteStatus>& lines) const {
  SiteStatus line{probe.id, probe.spec.cookie, pid, {}, probes::describe(probe.place),
                  "-",      "disabled",        {}};
  if (const Error* error = refusal(probe.id)) {
    line.state = "refused";
    line.reason = error->message;
  }
  const auto spots = resolve(probe.place, modules_);
  if (!spots) {
    if (!line.reason.empty()) lines.push_back(line);
    return;
  }
  for (const Spot& spot : *spots) {
    SiteStatus& added = lines.emplace_back(line);
    added.address = spot.module->remote(spot.address);
    added.symbol = spot.module->describe(spot.address);
    const Site* site = patcher_.find_site(spot);
    if (site != nullptr && site->trampoline.value != 0) added.kind = site->plan.kind();
    if (probe.enabled && line.reason.empty()) {
      added.state = site != nullptr && site->state == Site::State::kArmed ? "armed" : "pending";
    }
  }
}

}  // namespace utracefs::probes
