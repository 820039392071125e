// The batches in which a Patcher changes code.

#include <algorithm>

#include "probes/engine/patch/patcher.h"
#include "probes/engine/write/live_writer.h"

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
    const auto plan = plan_patch(*module.binary->code, site.address,
                                 site.map->neighbours(site.address), site.hook);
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

  const auto finish = [&](Site& site, const Result<void>& result) {
    if (result) {
      set_state(site, Site::State::kArmed);
      ++context_.totals.patches;
    } else {
      fail(site, result.error());
    }
  };
  if (!prepared) {
    for (Site* site : planned) finish(*site, prepared);
    return outcome;
  }

  std::vector<Site*> stopped;
  std::vector<Site*> wide;
  std::vector<LiveWriter::Edit> live;
  const Module* module = nullptr;
  bool unentered = false;
  for (Site* site : planned) {
    if (std::exchange(module, site->map->module) != site->map->module)
      unentered = is_unentered(*module);
    if (unentered) {
      stopped.push_back(site);
      continue;
    }
    live.push_back({site, jump_of(*site), site->plan.needs_pause()});
    if (site->plan.needs_pause()) wide.push_back(site);
  }
  const Result<void> written = arm_stopped(stopped, editor);
  for (Site* site : stopped) finish(*site, written);
  if (live.empty()) return outcome;

  const std::map<RemoteAddress, RemoteAddress> moves = ways_out(wide);
  const auto move_threads = [&moves](PausedProcess& process) {
    return process.move_threads([&moves](RemoteAddress address) {
      const auto found = moves.find(address);
      return found != moves.end() ? found->second : address;
    });
  };
  barrier_in_targets();  // no core may fetch a trampoline's or a relay's old bytes
  LiveWriter(context_, process_, editor, finish).write(std::move(live), move_threads);
  barrier_in_targets();  // nor a site's, once we have said that it is armed
  return outcome;
}

Result<void> Patcher::arm_stopped(std::span<Site* const> sites, CodeEditor& editor) {
  for (const Site* site : sites) UTRACEFS_TRY(editor.stage(jump_of(*site)));
  return editor.commit();
}

void Patcher::refuse_wanted(const Error& error, const Refuse& refuse) {
  for (Site* site : take_sites(wanted_, Site::State::kWanted)) refuse(*site, error);
}

Result<void> Patcher::restore() {
  CodeEditor editor(process_.memory());
  const std::vector<Site*> sites = take_sites(lingering_, Site::State::kLingering);
  // The hooks go last, since the loader's keeps the other sites' libraries in place.
  const auto probes = std::ranges::find(sites, agent::Hook::kNone, &Site::hook);
  Result<void> result = restore_sites({probes, sites.end()}, editor);
  if (result || result.error().cause != Cause::kTryAgain) {
    if (Result<void> hooks = restore_sites({sites.begin(), probes}, editor); !hooks) result = hooks;
  }
  for (Site* site : sites) {
    if (site->state == Site::State::kLingering) lingering_.push_back(site);
  }
  return result;
}

Result<void> Patcher::restore_sites(std::span<Site* const> sites, CodeEditor& editor) {
  // A jump is one instruction however many it replaced, so no thread is inside it.
  std::vector<LiveWriter::Edit> edits;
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
    } else {
      edits.push_back({site, original_of(*site), site->plan.straddles_line()});
    }
  }
  const auto finish = [&](Site& site, const Result<void>& result) {
    if (result) {
      set_state(site, Site::State::kIdle);
      ++context_.totals.patches;
    } else {
      outcome = result;
    }
  };
  LiveWriter(context_, process_, editor, finish).write(std::move(edits));
  return outcome;
}

}  // namespace utracefs::probes
