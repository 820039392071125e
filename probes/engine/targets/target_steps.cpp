// The steps of Target::advance: modules, bindings, patches, and what to say of refusals.

#include <fmt/core.h>

#include <algorithm>

#include "probes/engine/targets/countdown.h"
#include "probes/engine/targets/target.h"

namespace utracefs::probes {

Result<ModuleList::Change> Target::scan_modules() {
  // Hits in a module that has gone must be read before it is forgotten.
  if (state_ == State::kTraced) owner_.flush();
  auto change =
      modules_.update([this](const Module& module) { return patcher_.was_reloaded(module); });
  if (change && change->unopened.empty()) UTRACEFS_TRY(apply(*change));
  return change;
}

Target::Step Target::update_modules() {
  if (modules_.is_current()) return Step::kDone;
  const auto change = scan_modules();
  if (!change) {
    if (change.error().cause == Cause::kTryAgain) {
      if (retry_later()) return Step::kWaiting;
      stuck_at_ = shared_->data().loader.serial.load();
      return Step::kDone;
    }
    if (process_.is_running()) {
      context_.notice(
          fmt::format("process {} is no longer traced: {}", pid(), change.error().message));
      ++context_.totals.dropped_targets;
    }
    owner_.on_gone(*this);
    return Step::kWaiting;
  }
  if (change->unopened.empty() || state_ == State::kDetaching) return Step::kDone;
  context_.binaries.open(change->unopened,
                         [weak = weak_from_this(), sources = change->unopened,
                          then = resume()](const std::vector<Binaries::Opened>& results) {
                           const auto self = weak.lock();
                           for (std::size_t i = 0; self && i < results.size(); ++i) {
                             self->modules_.note_opened(sources[i], results[i]);
                           }
                           then();
                         });
  return Step::kWaiting;
}

void Target::update_modules_now() {
  if (state_ != State::kTraced || !owes_modules()) return;
  const auto change = scan_modules();
  if (change && !change->unopened.empty()) {
    for (const Binaries::Source& source : change->unopened) {
      modules_.note_opened(source, context_.binaries.open_now(source));
    }
    static_cast<void>(scan_modules());
  }
  advance_soon();
}

Result<void> Target::apply(const ModuleList::Change& change) {
  for (const auto& module : change.removed) {
    std::erase(unhooked_, module.get());
    placed_.remove_from(*module);
    patcher_.remove_module(*module);
  }
  Result<void> updated = patcher_.update(modules_.agent_info());
  for (const Module* module : change.added) {
    patcher_.add_module(*module);
    if (module->binary->needs_hooks && state_ != State::kDetaching) unhooked_.push_back(module);
  }
  std::vector<MappedModules::Entry> entries;
  for (const auto& module : modules_.all()) {
    entries.push_back({module->range, {module->binary->image, module->bias}, module->placement});
  }
  std::ranges::sort(entries, {}, [](const auto& entry) { return entry.range.begin; });
  feed_->modules.set(std::move(entries));

  owner_.probes.for_each([&](const Registration& probe) {
    if (probe.enabled && placed_.is_affected_by(probe, change.added)) want(probe.id);
  });
  return updated;
}

Target::Step Target::wait_for_analysis(const std::set<std::shared_ptr<Binary>>& binaries) {
  if (binaries.empty()) return Step::kDone;
  Countdown countdown(resume());
  for (const auto& binary : binaries) context_.binaries.analyse(binary, countdown.add());
  countdown.start();
  return Step::kWaiting;
}

Target::Step Target::place_wanted() {
  std::set<std::shared_ptr<Binary>> unanalysed;
  for (const Module* module : unhooked_) {
    if (!module->binary->code) unanalysed.insert(module->binary);
  }
  if (!unanalysed.empty()) return wait_for_analysis(unanalysed);
  for (const Module* module : std::exchange(unhooked_, {})) {
    for (const HookSite& site : module->binary->hooks.sites) {
      static_cast<void>(patcher_.add_hook({module, site.address}, site.hook));
    }
    arming_hooks_ = patcher_.has_wanted() && !(holder_ && holder_->is_waiting());
  }
  // Until the loader's hook is in, a library can go unnoticed, and another take its address.
  if (arming_hooks_) {
    if (arm() == Step::kWaiting) return Step::kWaiting;
    arming_hooks_ = false;
    modules_.doubt();
    return update_modules() == Step::kDone ? place_wanted() : Step::kWaiting;
  }

  // The hooks do not see a filter that a program installs with its own instructions.
  if (!wanted_.empty() && state_ == State::kTraced) {
    if (const auto status = read_file(process_.directory() + "/status")) note_filters(*status);
  }
  for (const ProbeId id : std::exchange(wanted_, {})) {
    const auto& found = owner_.probes.find(id);
    if (!found || !found->enabled) continue;
    if (auto binary = placed_.enable(found)) {
      unanalysed.insert(std::move(binary));
      wanted_.push_back(id);
    }
  }
  return wait_for_analysis(unanalysed);
}

Target::Step Target::arm() {
  if (!patcher_.has_wanted() && !placed_.has_counters_to_raise()) return Step::kDone;
  const auto refuse = [this](Site& site, const Error& error) { this->refuse(site, error); };
  const auto is_unentered = [this](const Module& module) {
    return (holder_ && holder_->is_waiting()) || modules_.is_unentered(module);
  };
  const Result<void> armed = modules_.while_pinned([&]() -> Result<void> {
    if (modules_.is_in_doubt()) return loader_is_busy();
    UTRACEFS_TRY(patcher_.arm(is_unentered, refuse));
    placed_.raise_counters();
    return {};
  });
  if (armed) return Step::kDone;
  if (retry_later()) return Step::kWaiting;
  patcher_.refuse_wanted(armed.error(), refuse);
  return Step::kDone;
}

Target::Step Target::try_restore() {
  if (restorers_.empty()) return Step::kDone;
  restored_ = modules_.while_pinned([this] { return patcher_.restore(); });
  const bool again = !restored_ && restored_.error().cause == Cause::kTryAgain && retry_later();
  return again ? Step::kWaiting : Step::kDone;
}

void Target::refuse(Site& site, const Error& error) {
  if (site.hook == agent::Hook::kLoaderState && process_.is_running()) {
    context_.notice(fmt::format("process {}: libraries that it loads from now on get no probes: {}",
                                pid(), error.message));
  }
  placed_.refuse(site, error);
}

void Target::report_refusals() {
  const std::vector<ProbeId> refused = placed_.take_new_refusals();
  if (refused.empty()) return;
  if (!process_.is_running()) {
    owner_.on_gone(*this);
    return;
  }
  // One message a batch and one a probe, or a build's thousands of processes would flood the log.
  const Error* first = nullptr;
  std::size_t count = 0;
  for (const ProbeId id : refused) {
    const auto& found = owner_.probes.find(id);
    const Error* error = placed_.refusal(id);
    if (!found || error == nullptr || found->enablers > 0 ||
        std::exchange(found->refusal_reported, true)) {
      continue;
    }
    if (count++ == 0) first = error;
  }
  if (first == nullptr) return;
  const std::string rest =
      count > 1 ? fmt::format(" (and {} more; see utracefs/list)", count - 1) : "";
  context_.notice(fmt::format("process {}: {}{}", pid(), first->message, rest));
}

}  // namespace utracefs::probes
