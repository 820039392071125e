// The batches in which a Patcher changes code.

#include <algorithm>

#include "probes/engine/patcher.h"

namespace utracefs::probes {
namespace {

const Module& module_of(const Site& site) { return *site.map->module; }

std::span<const std::uint8_t> file_bytes(const Site& site, Range<ImageAddress> range) {
  const std::span<const std::uint8_t> code = module_of(site).image().code(range.begin);
  return code.first(std::min(code.size(), range.size()));
}

Patch jump_of(const Site& site) {
  return site_patch(site.plan, module_of(site).bias, site.trampoline);
}

Patch original_of(const Site& site) {
  Patch patch = jump_of(site);
  std::ranges::copy(file_bytes(site, site.plan.patch()), patch.bytes.begin());
  return patch;
}

/// Takes the sites in `state` out of `list`, once each, hooks first and then by address.
std::vector<Site*> take_sites(std::vector<Site*>& list, Site::State state) {
  std::vector<Site*> sites = std::exchange(list, {});
  std::erase_if(sites, [&](const Site* site) { return site->state != state; });
  std::ranges::sort(sites, {}, [](const Site* site) {
    return std::pair(site->hook == agent::Hook::kNone, module_of(*site).remote(site->address));
  });
  sites.erase(std::unique(sites.begin(), sites.end()), sites.end());
  return sites;
}

/// Where a thread that is about to run an instruction inside a patch must go instead.
std::map<RemoteAddress, RemoteAddress> ways_out(std::span<Site* const> sites) {
  std::map<RemoteAddress, RemoteAddress> moves;
  for (const Site* site : sites) {
    const RemoteAddress start = module_of(*site).remote(site->address);
    const RemoteAddress body = Trampoline::body(site->trampoline);
    const auto code =
        relocate(file_bytes(*site, {site->address, site->plan.resume()}), start, body);
    if (!code) continue;
    for (const RelocatedCode::Origin origin : code->origins) {
      if (origin.original > site->plan.skipped && origin.original < site->plan.length) {
        moves[start + origin.original] = body + origin.relocated;
      }
    }
  }
  return moves;
}

}  // namespace

Result<void> Patcher::plan(Site& site, CodeEditor& editor) {
  const Module& module = module_of(site);
  const bool reuse = site.map->can_reuse_plan(site);
  if (!reuse) {
    const auto plan =
        plan_patch(*module.binary->code, site.address, site.map->neighbours(site.address));
    if (!plan) return plan.error();
    const TrampolineHeader header{module.binary->fingerprint,
                                  0,
                                  *plan,
                                  site.index | static_cast<std::uint32_t>(site.hook)
                                                   << agent::kHookShift,
                                  0,
                                  module.remote(site.address)};
    const auto trampoline = arenas_.add(header, file_bytes(site, {site.address, plan->resume()}));
    if (!trampoline) return trampoline.error();
    site.plan = *plan;
    site.trampoline = *trampoline;
    site.map->note_trampoline(*plan);
  }
  std::vector<Site*> in_the_way;
  site.map->lingering_under(site, in_the_way);
  UTRACEFS_TRY(restore_sites(in_the_way, editor));

  const auto is_original = [&](Range<ImageAddress> range) {
    const std::span<const std::uint8_t> bytes = file_bytes(site, range);
    return bytes.size() == range.size() && editor.holds(module.remote(range.begin), bytes);
  };
  const Patch relay = relay_patch(site.plan, module.bias, site.trampoline);
  if (!is_original(site.window()) ||
      (!is_original(site.plan.relay()) && !editor.holds(relay.address, relay.code()))) {
    return Error{
        EBUSY, "the code there is not the file's; a debugger or another tracer may have changed it",
        Cause::kUnsafeSite};
  }
  return {};
}

std::vector<Site*> Patcher::plan_wanted(CodeEditor& editor, const Refuse& fail) {
  const auto is_unwritten = [&](const Site& site) {
    const Range<ImageAddress> relay = site.plan.relay();
    return editor.holds(module_of(site).remote(relay.begin), file_bytes(site, relay));
  };
  const auto claim = [&](Site& site, const Result<void>& planned) {
    set_state(site, Site::State::kPlanned);
    if (!planned) fail(site, planned.error());
  };
  std::vector<Site*> sites = take_sites(wanted_, Site::State::kWanted);
  for (Site* site : sites) {
    const Result<void> planned = plan(*site, editor);
    // An earlier site may have taken, only to save a pause, the padding that this one must have.
    Site* const donor = planned ? nullptr : site->map->take_back_relay(site->address, is_unwritten);
    claim(*site, donor != nullptr ? plan(*site, editor) : planned);
    if (donor != nullptr) claim(*donor, plan(*donor, editor));
  }
  std::erase_if(sites, [](const Site* site) { return site->state != Site::State::kPlanned; });
  return sites;
}

Result<void> Patcher::prepare(std::span<Site* const> sites, CodeEditor& editor) {
  UTRACEFS_TRY(arenas_.commit());
  for (const Site* site : sites) {
    if (site->plan.relay_offset == 0) continue;
    const Patch relay = relay_patch(site->plan, module_of(*site).bias, site->trampoline);
    if (!editor.holds(relay.address, relay.code())) UTRACEFS_TRY(editor.stage(relay));
  }
  return editor.commit();
}

Result<void> Patcher::arm(const IsUnentered& is_unentered, const Refuse& refuse) {
  CodeEditor editor(process_.memory());
  Result<void> outcome;
  const auto fail = [&](Site& site, const Error& error) {
    set_state(site, Site::State::kWanted);
    if (error.cause == Cause::kTryAgain) {
      outcome = error;
    } else {
      refuse(site, error);
    }
  };

  const std::vector<Site*> planned = plan_wanted(editor, fail);
  const Result<void> prepared = prepare(planned, editor);

  std::vector<Site*> stopped;
  std::vector<Site*> running;
  std::vector<Site*> paused;
  const Module* module = nullptr;
  bool unentered = false;
  for (Site* site : planned) {
    if (std::exchange(module, site->map->module) != site->map->module)
      unentered = is_unentered(*module);
    (unentered ? stopped : site->plan.needs_pause() ? paused : running).push_back(site);
  }
  const auto finish = [&](std::span<Site* const> sites, const Result<void>& result) {
    for (Site* site : sites) {
      if (result) {
        set_state(*site, Site::State::kArmed);
        ++context_.totals.patches;
      } else {
        fail(*site, result.error());
      }
    }
  };
  finish(stopped, prepared ? arm_stopped(stopped, editor) : prepared);
  if (running.empty() && paused.empty()) return outcome;

  barrier_in_targets();  // no core may fetch a trampoline's or a relay's old bytes
  for (Site* site : running) finish({&site, 1}, prepared ? editor.write(jump_of(*site)) : prepared);
  if (!paused.empty()) finish(paused, prepared ? arm_paused(paused, editor) : prepared);
  barrier_in_targets();  // nor a site's, once we have said that it is armed
  return outcome;
}

Result<void> Patcher::arm_stopped(std::span<Site* const> sites, CodeEditor& editor) {
  for (const Site* site : sites) UTRACEFS_TRY(editor.stage(jump_of(*site)));
  return editor.commit();
}

Result<void> Patcher::arm_paused(std::span<Site* const> sites, CodeEditor& editor) {
  const std::map<RemoteAddress, RemoteAddress> moves = ways_out(sites);
  return pause([&](PausedProcess& process) -> Result<void> {
    UTRACEFS_TRY(process.move_threads([&](RemoteAddress address) {
      const auto found = moves.find(address);
      return found != moves.end() ? found->second : address;
    }));
    return arm_stopped(sites, editor);
  });
}

Result<void> Patcher::pause(const std::function<Result<void>(PausedProcess&)>& work) {
  if (!context_.settings.allow_pause) {
    return Error{EBUSY, "patching it needs a pause of the process, and utracefs/allow_pause is 0",
                 Cause::kUnsafeSite};
  }
  return with_process_paused(process_.pid(), process_.memory(),
                             [&](PausedProcess& process) -> Result<void> {
                               // After an exec, the pid is another program's.
                               if (!process_.is_running()) return Error{ESRCH, "it has gone"};
                               ++context_.totals.pauses;
                               return work(process);
                             });
}

void Patcher::refuse_wanted(const Error& error, const Refuse& refuse) {
  for (Site* site : take_sites(wanted_, Site::State::kWanted)) refuse(*site, error);
}

Result<void> Patcher::restore() {
  CodeEditor editor(process_.memory());
  const std::vector<Site*> sites = take_sites(lingering_, Site::State::kLingering);
  Result<void> result = restore_sites(sites, editor);
  for (Site* site : sites) {
    if (site->state == Site::State::kLingering) lingering_.push_back(site);
  }
  return result;
}

Result<void> Patcher::restore_sites(std::span<Site* const> sites, CodeEditor& editor) {
  // A jump is one instruction however many it replaced, so no thread is inside it.
  std::vector<Site*> straddling;
  Result<void> outcome;
  for (Site* site : sites) {
    set_counter(*site, {});
    const Patch jump = jump_of(*site);
    if (!editor.holds(jump.address, jump.code())) {
      // Under a debugger's breakpoint the jump will come back, and must still be ours then.
      if (!editor.holds(jump.address + 1, jump.code().subspan(1)) ||
          editor.holds(jump.address, original_of(*site).code())) {
        set_state(*site, Site::State::kIdle);
      } else {
        outcome = Error{EBUSY, "a debugger has a breakpoint on a probed instruction"};
      }
    } else if (site->plan.straddles_line()) {
      straddling.push_back(site);
    } else {
      UTRACEFS_TRY(editor.write(original_of(*site)));
      set_state(*site, Site::State::kIdle);
      ++context_.totals.patches;
    }
  }
  if (straddling.empty()) return outcome;
  UTRACEFS_TRY(pause([&](PausedProcess&) -> Result<void> {
    for (const Site* site : straddling) UTRACEFS_TRY(editor.stage(original_of(*site)));
    return editor.commit();
  }));
  for (Site* site : straddling) set_state(*site, Site::State::kIdle);
  context_.totals.patches += straddling.size();
  return outcome;
}

}  // namespace utracefs::probes
