#include "probes/engine/targets/switchboard.h"

#include <fmt/core.h>

#include <algorithm>

#include "probes/engine/targets/queries.h"

namespace utracefs::probes {

Result<ProbeId> Switchboard::add(ProbeSpec spec) {
  context_.strand.check();
  if (context_.probes.size() >= kMaxProbes) {
    return Error{ENOSPC, fmt::format("there can be at most {} probes", kMaxProbes)};
  }
  auto location = fix_location(spec.location, targets_, context_.symbols);
  if (location && !spec.study && needs_study(spec)) {
    spec.study = std::make_shared<Study>(*location, spec);
  }
  auto probe = std::make_unique<Probe>();
  probe->spec = HitSpec::take_from(spec);
  auto layout = lay_out(probe->spec);
  UTRACEFS_TRY(layout);
  UTRACEFS_TRY(location);
  probe->location = *std::move(location);
  probe->form = std::make_shared<HitForm>();
  probe->form->cookie = spec.cookie;
  probe->form->on_return = spec.on_return;
  probe->form->layout = *std::move(layout);
  UTRACEFS_TRY(check_probe(*probe, targets_));
  return context_.probes.add(std::move(probe));
}

Job<std::vector<Result<void>>> Switchboard::enable(std::span<const ProbeId> ids) {
  context_.strand.check();
  for (const ProbeId id : ids) {
    Probe* const probe = context_.probes.find(id);
    if (probe == nullptr) continue;
    ++probe->enablers;
    if (!probe->enabled) switch_on(*probe);
  }
  update_tracing();
  return confirm({ids.begin(), ids.end()});
}

Job<std::vector<Result<void>>> Switchboard::confirm(std::vector<ProbeId> ids) {
  co_await targets_.settle_all();
  std::vector<const Target*> refusers;
  for (const auto& [pid, target] : targets_.all()) {
    if (target->has_refusals()) refusers.push_back(target.get());
  }
  std::vector<Result<void>> results;
  results.reserve(ids.size());
  for (const ProbeId id : ids) results.push_back(result_of_enabling(id, refusers));
  co_return results;
}

Result<void> Switchboard::result_of_enabling(ProbeId id, std::span<const Target* const> refusers) {
  Probe* const probe = context_.probes.find(id);
  if (probe == nullptr) return Error{ENOENT, "there is no such probe"};
  --probe->enablers;
  for (const Target* target : refusers) {
    const Error* refusal = probe->enabled ? target->refusal(id) : nullptr;
    if (refusal == nullptr) continue;
    Error error = *refusal;
    error.message = fmt::format("process {}: {}", target->pid(), error.message);
    disable(id);
    return error;
  }
  return {};
}

void Switchboard::disable(ProbeId id) {
  context_.strand.check();
  Probe* const probe = context_.probes.find(id);
  if (probe == nullptr || !probe->enabled) return;
  switch_off(*probe);
  context_.probes.note_change(id);
  reclaimer_.note_change();
}

void Switchboard::remove(std::span<const ProbeId> ids, Loop::Task reclaimed) {
  context_.strand.check();
  std::vector<std::unique_ptr<Probe>> removed;
  removed.reserve(ids.size());
  for (const ProbeId id : ids) {
    std::unique_ptr<Probe> probe = context_.probes.take(id);
    if (!probe) continue;
    if (probe->enabled) switch_off(*probe);
    if (probe->spec.study) *probe->spec.study->abandoned = true;
    removed.push_back(std::move(probe));
  }
  reclaimer_.add(std::move(removed), std::move(reclaimed));
}

void Switchboard::update_tracing() {
  targets_.set_tracing(enabled_count_ > 0 || context_.announcer.is_listening());
}

void Switchboard::switch_on(Probe& probe) {
  // A probe on a file goes to the front of its sites' lists, and a record cannot be moved there.
  if (std::holds_alternative<FileLocation>(probe.location) &&
      std::ranges::any_of(probe.bindings,
                          [](const Binding* binding) { return binding->previous; })) {
    Bindings::retire(probe);
    reclaimer_.schedule();
  }
  if (probe.spec.study) probe.spec.study->forget_failures();
  probe.enabled = true;
  probe.enabled_at = ++enablings_;
  ++enabled_count_;
  Bindings::update(probe);
  context_.probes.note_change(probe.id);
}

void Switchboard::switch_off(Probe& probe) {
  probe.enabled = false;
  --enabled_count_;
  update_tracing();
  Bindings::update(probe);
  for (const Binding* binding : probe.bindings) {
    if (binding->counter.value == 0) continue;
    for (const auto& [pid, target] : targets_.all()) target->lower_counter(*binding);
  }
}

}  // namespace utracefs::probes
