#include "probes/kernel/uprobes.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "probes/arch/names.h"
#include "probes/base/text.h"

namespace utracefs::probes::kernel {
namespace {

/// The kernel compares each new site of an event with all the others.
constexpr std::size_t kSitesInEvent = 1024;

Result<UprobePlan> plan_at(const Binary& binary, const Result<ImageAddress>& place,
                           const ProbeSpec& spec) {
  UTRACEFS_TRY(place);
  return plan_uprobe(binary, *place, spec);
}

std::string site_name(const Binary& binary, const Result<ImageAddress>& place) {
  const Symbol* const symbol = place ? binary.image->symbol_at(*place) : nullptr;
  if (symbol == nullptr) return std::string(binary.module());
  return fmt::format("{}:{}+{:#x}", binary.module(), symbol->name, *place - symbol->address);
}

}  // namespace

Uprobes::Places Uprobes::places_in(const Program& program, const Location& location) {
  for (const auto& binary : program) {
    const auto place = locate(*binary, location);
    if (!place) return {{binary.get(), place.error()}};
    if (*place) return {{binary.get(), **place}};
  }
  return {};
}

Uprobes::Places Uprobes::places_of(const Location& location) const {
  Places places;
  for (const Program* program : targets_.programs()) places.merge(places_in(*program, location));
  return places;
}

Result<void> Uprobes::check(const ProbeSpec& spec) const {
  for (const auto& [binary, place] : places_of(spec.location)) {
    UTRACEFS_TRY(plan_at(*binary, place, spec));
  }
  return {};
}

std::vector<FunctionMatch> Uprobes::match(const std::string& module,
                                          const std::string& pattern) const {
  std::set<const Binary*> seen;
  std::vector<FunctionMatch> matches;
  for (const Program* program : targets_.programs()) {
    for (const auto& binary : *program) {
      if (!binary->fits({module, {}}) || !seen.insert(binary.get()).second) continue;
      for (const Symbol& symbol : binary->image->symbols()) {
        std::string name(symbol.name);
        const GlobalAddress address = binary->global(symbol.address);
        if (symbol.kind != Symbol::Kind::kFunction || symbol.size == 0 || name.ends_with(".cold") ||
            (!matches.empty() && matches.back().address == address) ||
            ::fnmatch(pattern.c_str(), name.c_str(), 0) != 0) {
          continue;
        }
        const bool is_unique = static_cast<bool>(binary->image->find(name));
        matches.push_back({std::string(binary->module()), std::move(name), address, is_unique});
      }
    }
  }
  return matches;
}

void Uprobes::add(ProbeId id, const ProbeSpec& spec) {
  probes_[id].spec = {spec.location, spec.on_return, spec.max_active, spec.args, spec.cookie};
}

Result<void> Uprobes::retype(ProbeId id, const OnTyped& accept, std::vector<FetchArg>& args) {
  const auto probe = probes_.find(id);
  if (probe != probes_.end() && probe->second.may_have_records) {
    return Error{EEXIST, "a kernel uprobe has fixed its types already; give each argument one"};
  }
  UTRACEFS_TRY(accept(args));
  if (probe == probes_.end()) return {};
  probe->second.spec.args = args;
  // No site has the outlet yet, so the drain cannot see this.
  if (probe->second.outlet) probe->second.outlet->shape = DataShape::of(args);
  return {};
}

std::shared_ptr<Event> Uprobes::add_sites(const Probe& probe, const Binary& binary,
                                          const UprobePlan& plan, OpenEvents& open) {
  std::shared_ptr<Event>& event =
      open[{&binary, std::string(plan.kind()) + types_text(probe.spec.args)}];
  if (!event || event->sites.size() >= kSitesInEvent) {
    event = backend_.make_event(Event::Kind::kUprobe);
    event->returns = plan.returns;
  }
  const std::string caller =
      plan.returns == Event::Return::kAsArgument
          ? fmt::format(" caller=+0(%{}):u64", kRegisterNames[static_cast<int>(kStackPointer)])
          : "";
  for (const UprobePlan::Site& site : plan.sites) {
    event->commands.push_back(fmt::format("{}:{} /proc/self/fd/{}:{:#x} site=\\{}:u32{}{}",
                                          plan.returns == Event::Return::kByKernel ? 'r' : 'p',
                                          event->name.path(), binary.image->fd(), site.file_offset,
                                          event->sites.size(), caller, site.arguments));
    event->sites.push_back({probe.outlet,
                            binary.global(plan.address),
                            site.address - plan.address,
                            {binary.base, binary.base + Binary::kMaxSize}});
  }
  backend_.use(*event);
  return event;
}

void Uprobes::place(Probe& probe, OpenEvents& open) {
  const Places places = places_of(probe.spec.location);
  // A file that no target runs may be rewritten, and a breakpoint would then be anywhere.
  std::erase_if(probe.placed, [&](const auto& entry) {
    if (places.contains(entry.first)) return false;
    release(entry.second);
    return true;
  });
  for (const auto& [binary, place] : places) {
    if (probe.placed.contains(binary)) continue;
    const Result<UprobePlan> plan = plan_at(*binary, place, probe.spec);
    if (!plan) {
      probe.placed.emplace(binary, plan.error());
    } else if (!plan->sites.empty()) {
      probe.placed.emplace(binary, add_sites(probe, *binary, *plan, open));
      probe.may_have_records = true;
    }
  }
}

void Uprobes::release(const Result<std::shared_ptr<Event>>& event) {
  if (!event) return;
  backend_.release(**event);
  if ((*event)->users == 0) backend_.retire(**event);
}

void Uprobes::enable(std::span<const ProbeId> ids, const std::shared_ptr<Enabling>& enabling) {
  OpenEvents open;
  std::map<std::shared_ptr<Event>, std::vector<ProbeId>> users;
  for (const ProbeId id : ids) {
    const auto found = probes_.find(id);
    if (found == probes_.end()) continue;
    Probe& probe = found->second;
    if (!probe.outlet) {
      probe.outlet.reset(new Outlet{probe.spec.cookie, nullptr, DataShape::of(probe.spec.args)});
    }
    place(probe, open);
    for (const auto& [binary, event] : probe.placed) {
      if (event) {
        users[*event].push_back(id);
      } else {
        enabling->failures.emplace(id, event.error());
      }
    }
  }
  Keeper::Events events;
  for (const auto& [event, probes] : users) events.push_back(event);
  ++enabling->parts_left;
  backend_.enable(std::move(events), [enabling, users](const Keeper::Results& results) {
    auto result = results.begin();
    for (const auto& [event, probes] : users) {
      for (const ProbeId id : probes) {
        if (!*result) enabling->failures.emplace(id, result->error());
      }
      ++result;
    }
    enabling->end_part();
  });
}

void Uprobes::follow_targets(Engine::Done done) {
  std::vector<ProbeId> enabled;
  std::set<ProbeId> refused_before;
  for (const auto& [id, probe] : probes_) {
    if (probe.outlet) enabled.push_back(id);
    for (const auto& [binary, event] : probe.placed) {
      if (!event) refused_before.insert(id);
    }
  }
  const auto enabling = std::make_shared<Enabling>();
  enabling->done = [this, refused_before, done = std::move(done)](const Enabling& outcome) {
    for (const auto& [id, error] : outcome.failures) {
      if (!probes_.contains(id) || refused_before.contains(id)) continue;
      const auto* const named = std::get_if<SymbolLocation>(&probes_.at(id).spec.location);
      backend_.notice(
          printable(fmt::format("cannot put a kernel uprobe on {}: {}",
                                named != nullptr ? named->symbol : "an address", error.message)));
    }
    done();
  };
  enable(enabled, enabling);
}

void Uprobes::disable(ProbeId id) {
  const auto found = probes_.find(id);
  if (found == probes_.end() || !found->second.outlet) return;
  std::exchange(found->second.outlet, nullptr)->until = now();
  for (const auto& [binary, event] : std::exchange(found->second.placed, {})) release(event);
}

void Uprobes::remove(ProbeId id) {
  disable(id);
  probes_.erase(id);
}

void Uprobes::describe(std::vector<SiteStatus>& lines) const {
  std::vector<SiteStatus> own;
  std::set<ProbeId> described;
  for (const auto& [id, probe] : probes_) {
    for (const auto& [pid, target] : targets_.all()) {
      for (const auto& [binary, place] : places_in(*target.program, probe.spec.location)) {
        const Result<UprobePlan> plan = plan_at(*binary, place, probe.spec);
        own.push_back(
            {id, probe.spec.cookie, pid, {}, site_name(*binary, place), "-", "refused", {}});
        if (plan) {
          own.back().kind = plan->kind();
          own.back().state = probe.outlet ? "armed" : "disabled";
        } else {
          own.back().reason = plan.error().message;
        }
        described.insert(id);
      }
    }
  }
  std::erase_if(lines,
                [&](const auto& line) { return line.pid == 0 && described.contains(line.probe); });
  lines.insert(lines.end(), own.begin(), own.end());
}

}  // namespace utracefs::probes::kernel
