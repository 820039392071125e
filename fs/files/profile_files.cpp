#include <fmt/core.h>

#include <utility>

#include "fs/files/catalog.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

/// A line of `utracefs/list`.
struct SiteRow {
  probes::SiteStatus site;
  std::string event;
};

std::string site_line(const SiteRow& row) {
  const probes::SiteStatus& site = row.site;
  return fmt::format("{:016x} {} {} {} {} {}{}{}\n", site.address.value, printable(site.symbol),
                     site.kind, site.state, site.pid, row.event, site.reason.empty() ? "" : " ",
                     printable(site.reason));
}

std::vector<SiteRow> site_rows(probes::Engine& engine, Definer& definer) {
  std::vector<SiteRow> rows;
  for (probes::SiteStatus& site : engine.sites()) {
    if (Tap::of(site.cookie) != nullptr) {
      rows.push_back({std::move(site), "ftrace/function"});
      continue;
    }
    const Event& event = static_cast<const ProbeDefinition*>(site.cookie)->event();
    rows.push_back({std::move(site), event.group() + '/' + event.name()});
  }
  for (const auto& [group, functions] : definer.skipped()) {
    for (const auto& [function, reason] : functions) {
      rows.push_back({{{}, nullptr, 0, {}, function, "-", "refused", reason}, group + '/'});
    }
  }
  return rows;
}

Job<Result<std::string>> site_list(Request& request, probes::Engine& engine, Definer& definer,
                                   DrainAccess& drain) {
  UTRACEFS_JOB_TRY(co_await drain.catch_up(request));
  const Latch counted;
  engine.count_copies(counted.setter());
  UTRACEFS_JOB_TRY(co_await request.wait(counted));
  co_return co_await lines_of(request, site_rows(engine, definer), site_line);
}

struct ProfileRow {
  std::shared_ptr<const ProbeDefinition> definition;
  std::uint64_t hits;
};

/// Under the DrainLock.
std::vector<ProfileRow> profile_rows(const Registry& registry, Event::Kind kind) {
  std::vector<ProfileRow> rows;
  for (const auto& each : registry.definitions()) {
    if (each->event().kind() != kind || !each->is_listed()) continue;
    const auto definition = std::static_pointer_cast<const ProbeDefinition>(each);
    rows.push_back({definition, definition->hits});
  }
  return rows;
}

Job<Result<std::string>> profile(Request& request, Event::Kind kind, const Registry& registry,
                                 probes::Engine& engine, DrainAccess& drain) {
  Result<DrainLock::Guard> guard = co_await drain.settle(request);
  if (!guard) co_return guard.error();
  std::vector<ProfileRow> rows = profile_rows(registry, kind);
  guard->unlock();

  const auto line = [kind, &engine](const ProfileRow& row) {
    const ProbeDefinition& definition = *row.definition;
    const std::string& name = definition.event().name();
    if (kind == Event::Kind::kUprobe) {
      return fmt::format("  {} {:<44} {:15}\n", path_in(definition.location()), name, row.hits);
    }
    return fmt::format("  {:<44} {:15} {:15}\n", name, row.hits, engine.misses(definition.probe));
  };
  co_return co_await lines_of(request, std::move(rows), line);
}

}  // namespace

void add_profile_files(Layout& layout, Registry& registry, probes::Engine& engine, Definer& definer,
                       DrainAccess& drain) {
  layout.root.add_report("kprobe_profile", [&](Request& request) {
    return profile(request, Event::Kind::kKprobe, registry, engine, drain);
  });
  layout.root.add_report("uprobe_profile", [&](Request& request) {
    return profile(request, Event::Kind::kUprobe, registry, engine, drain);
  });
  layout.own.add_report(
      "list", [&](Request& request) { return site_list(request, engine, definer, drain); });
}

}  // namespace utracefs::fs
