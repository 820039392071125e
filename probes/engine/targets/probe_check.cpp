#include "probes/engine/targets/probe_check.h"

#include <fmt/core.h>

#include <algorithm>

namespace utracefs::probes {
namespace {

Error no_targets() {
  return {ENOENT,
          "no process is being traced: start one with `utracefs run`, or `utracefs attach` to one",
          Cause::kNoTargets};
}

Result<Place> place_of_address(std::uint64_t address, const TargetSet& targets,
                               const GlobalSymbols& symbols) {
  const Placement* placement = symbols.placement_at({address});
  if (placement == nullptr || placement->targets == 0) {
    for (const auto& [pid, target] : targets.all()) {
      if (const Module* module = target->modules().at({address})) {
        return Place(ImageLocation{module->binary->image, module->local({address})});
      }
    }
  }
  if (placement != nullptr)
    return Place(ImageLocation{placement->image, {address - placement->bias}});
  if (targets.all().empty()) return no_targets();
  return Error{EINVAL, fmt::format("{:#x} is in no target's modules", address), Cause::kUnsafeSite};
}

/// Calls `visit` with each target and each spot that `place` leads to in it.
template <typename Visit>
void for_each_spot(const Place& place, const TargetSet& targets, Visit visit) {
  for (const auto& [pid, target] : targets.all()) {
    const auto spots = resolve(place, target->modules());
    if (!spots) continue;
    for (const Spot& spot : *spots) visit(spot);
  }
}

Result<void> check_spot(const ProbeSpec& spec, Spot spot, const Target& target) {
  if (spec.on_return) UTRACEFS_TRY(check_return_probe(spot, target.modules()));
  UTRACEFS_TRY(target.patcher().check(spot));
  for (const FetchArg& arg : spec.args) {
    if (arg.source != FetchArg::Source::kSymbol) continue;
    UTRACEFS_TRY(resolve_data(arg.text, *spot.module, target.modules()));
  }
  return {};
}

}  // namespace

Result<Place> find_place(const Location& location, const TargetSet& targets,
                         const GlobalSymbols& symbols) {
  if (const auto* file = std::get_if<FileLocation>(&location)) return Place(*file);
  if (const auto* address = std::get_if<AddressLocation>(&location)) {
    return place_of_address(address->address, targets, symbols);
  }
  const auto& symbol = std::get<SymbolLocation>(location);
  if (symbol.module.empty() && symbol.symbol == GlobalSymbols::kTextStart) {
    const auto start = symbols.text_start();
    if (!start) return no_targets();
    return place_of_address(start->value + symbol.offset, targets, symbols);
  }
  return Place(symbol);
}

std::set<std::shared_ptr<Binary>> unanalysed_files(const Place& place, const TargetSet& targets) {
  std::set<std::shared_ptr<Binary>> files;
  for_each_spot(place, targets, [&](const Spot& spot) {
    if (!spot.module->binary->code) files.insert(spot.module->binary);
  });
  return files;
}

Result<void> check_probe(const Registration& probe, const TargetSet& targets) {
  if (std::holds_alternative<FileLocation>(probe.place)) return {};
  std::optional<Error> unknown;
  std::vector<std::pair<const Binary*, ImageAddress>> checked;
  for (const auto& [pid, target] : targets.all()) {
    const auto spots = resolve(probe.place, target->modules());
    if (!spots) {
      if (spots.error().cause != Cause::kUnknownSymbol) return spots.error();
      unknown = spots.error();
      continue;
    }
    for (const Spot& spot : *spots) {
      Binary& binary = *spot.module->binary;
      const std::pair<const Binary*, ImageAddress> key(&binary, spot.address);
      if (std::ranges::find(checked, key) != checked.end()) continue;
      checked.push_back(key);
      if (!binary.code) binary.code = CodeMap::analyse(binary.image);  // the caller did not prepare
      if (const auto fit = check_spot(probe.spec, spot, *target); !fit)
        return at_site(fit.error(), spot);
    }
  }
  if (!checked.empty()) return {};
  if (unknown) return *unknown;
  const auto* symbol = std::get_if<SymbolLocation>(&probe.place);
  if (symbol != nullptr && symbol->module.empty()) return no_targets();
  return {};
}

bool is_mid_function(const Place& place, const TargetSet& targets) {
  const auto* symbol = std::get_if<SymbolLocation>(&place);
  if (symbol != nullptr && symbol->offset == 0) return false;
  bool found = false;
  bool inside = false;
  for_each_spot(place, targets, [&](const Spot& spot) {
    const CodeMap* code = spot.module->binary->code.get();
    found = found || code != nullptr;
    inside = inside || (code != nullptr && !code->is_function_entry(spot.address));
  });
  return found ? inside : symbol != nullptr;
}

}  // namespace utracefs::probes
