#include <fmt/core.h>

#include <utility>

#include "fs/files/catalog.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

/// A line of `utracefs/list`.
std::string site_line(const probes::SiteStatus& site, std::string_view event) {
  return fmt::format("{:016x} {} {} {} {} {}{}{}\n", site.address.value, printable(site.symbol),
                     site.kind, site.state, site.pid, event, site.reason.empty() ? "" : " ",
                     printable(site.reason));
}

std::string event_of(const probes::SiteStatus& site) {
  if (Tap::of(site.cookie) != nullptr) return "ftrace/function";
  const Event& event = static_cast<const ProbeDefinition*>(site.cookie)->event();
  return event.group() + '/' + event.name();
}

std::string skipped_lines(Definer& definer) {
  std::string text;
  for (const auto& [group, functions] : definer.skipped()) {
    for (const auto& [function, reason] : functions) {
      text += site_line({{}, nullptr, 0, {}, function, "-", "refused", reason}, group + '/');
    }
  }
  return text;
}

Job<Result<std::string>> site_list(Request& request, probes::Engine& engine, Definer& definer,
                                   DrainAccess& drain) {
  UTRACEFS_JOB_TRY(co_await drain.catch_up(request));
  const Latch counted;
  engine.count_copies(counted.setter());
  UTRACEFS_JOB_TRY(co_await request.wait(counted));
  const auto text = std::make_shared<std::string>();
  const auto add_lines = [wanted = std::weak_ptr(text)](std::span<const probes::SiteStatus> sites) {
    const auto lines = wanted.lock();
    if (!lines) return false;
    for (const probes::SiteStatus& site : sites) *lines += site_line(site, event_of(site));
    return true;
  };
  const Latch listed;
  engine.sites_async(add_lines, listed.setter());
  UTRACEFS_JOB_TRY(co_await request.wait(listed));
  co_return std::move(*text) + skipped_lines(definer);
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
