#include "probes/engine/targets/reports.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "probes/engine/modules/nearest_names.h"

namespace utracefs::probes {
namespace {

std::string and_the_rest(std::size_t count) {
  return count > 1 ? fmt::format(" (and {} more; see utracefs/list)", count - 1) : "";
}

std::string suggest(std::string_view wanted, std::span<const std::string_view> names) {
  const std::vector<std::string> nearest = nearest_names(wanted, names);
  return nearest.empty() ? "" : fmt::format("; nearest: {}", fmt::join(nearest, ", "));
}

/// The probe's location, if it names a module, has never matched, and that is still to be told.
const SymbolLocation* take_mismatch(Probe* probe) {
  if (probe == nullptr || !probe->enabled || probe->has_matched) return nullptr;
  const auto* location = std::get_if<SymbolLocation>(&probe->location);
  if (location == nullptr || location->module.empty()) return nullptr;
  return std::exchange(probe->mismatch_reported, true) ? nullptr : location;
}

}  // namespace

std::optional<std::string> describe_refusals(
    const ProbeTable& probes, std::span<const ProbeId> refused,
    const std::function<const Error*(ProbeId)>& reason_of) {
  const Error* first = nullptr;
  std::size_t count = 0;
  for (const ProbeId id : refused) {
    Probe* const probe = probes.find(id);
    const Error* error = reason_of(id);
    if (probe == nullptr || error == nullptr || probe->enablers > 0 ||
        std::exchange(probe->refusal_reported, true)) {
      continue;
    }
    if (count++ == 0) first = error;
  }
  if (first == nullptr) return std::nullopt;
  return first->message + and_the_rest(count);
}

std::function<std::string()> mismatch_errand(const ProbeTable& probes,
                                             std::span<const ProbeId> unmatched,
                                             std::shared_ptr<const ModuleList> modules) {
  constexpr std::size_t kMostNamed = 4;
  std::vector<SymbolLocation> named;
  std::size_t count = 0;
  for (const ProbeId id : unmatched) {
    const SymbolLocation* location = take_mismatch(probes.find(id));
    if (location != nullptr && count++ < kMostNamed) named.push_back(*location);
  }
  if (named.empty()) return nullptr;
  return [named = std::move(named), count, modules = std::move(modules)] {
    std::vector<std::string> parts;
    for (const SymbolLocation& location : named) {
      std::vector<std::string_view> names;
      for (const Module& module : modules->program.modules) {
        if (!names_module(location, module)) continue;
        for (const Symbol& symbol : module.image().symbols()) {
          if (symbol.kind != Symbol::Kind::kData) names.push_back(symbol.name);
        }
      }
      parts.push_back(fmt::format("{0}:{1} matches nothing: {0} has no such function{2}",
                                  location.module, location.symbol,
                                  suggest(location.symbol, names)));
    }
    return fmt::format("{}{}", fmt::join(parts, ". "), and_the_rest(count - named.size() + 1));
  };
}

std::optional<std::string> describe_absent_modules(const ProbeTable& probes, Binaries& binaries) {
  const SymbolLocation* first = nullptr;
  std::size_t count = 0;
  probes.for_each([&](Probe& probe) {
    const SymbolLocation* location = take_mismatch(&probe);
    if (location != nullptr && count++ == 0) first = location;
  });
  if (first == nullptr) return std::nullopt;
  const std::vector<std::string> loaded = binaries.names();
  const std::vector<std::string_view> names(loaded.begin(), loaded.end());
  return fmt::format("{0}:{1} has matched nothing so far: no target has loaded {0}{2}{3}",
                     first->module, first->symbol, suggest(first->module, names),
                     and_the_rest(count));
}

}  // namespace utracefs::probes
