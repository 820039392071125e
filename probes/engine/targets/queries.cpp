#include "probes/engine/targets/queries.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <unordered_set>

#include "probes/engine/modules/function_lister.h"

namespace utracefs::probes {
namespace {

Error no_targets() {
  return {ENOENT,
          "no process is being traced: start one with `utracefs run`, or `utracefs attach` to one",
          Cause::kNoTargets};
}

FixedLocation in_placement(const Placement& placement, ImageAddress address) {
  return ImageLocation{placement.binary->image, address, placement.hold()};
}

Result<FixedLocation> fix_address(std::uint64_t address, const TargetSet& targets,
                                  const GlobalSymbols& symbols) {
  const Placement* placement = symbols.placement_at({address});
  if (placement == nullptr || placement->targets == 0) {
    for (const auto& [pid, target] : targets.all()) {
      const ProgramAddress found = target->modules().find({address});
      if (found.module != ProgramAddress::kNoModule) {
        return in_placement(target->placement(found.module), found.address);
      }
    }
  }
  if (placement != nullptr) return in_placement(*placement, {address - placement->bias});
  if (targets.all().empty()) return no_targets();
  return Error{EINVAL, fmt::format("{:#x} is in no target's modules", address), Cause::kUnsafeSite};
}

/// Calls `visit` with the binary and the address of each site that `location` leads to.
template <typename Visit>
void for_each_site(const FixedLocation& location, const TargetSet& targets, Visit visit) {
  for (const Target* target : targets.distinct()) {
    const Program& program = target->modules().program;
    const auto sites = resolve(location, program);
    if (!sites) continue;
    for (const ProgramAddress site : *sites)
      visit(program.modules[site.module].binary, site.address);
  }
}

Result<void> check_site(const HitSpec& spec, ProgramAddress site, const ProgramProbes& probes) {
  const Program& program = probes.program();
  analyse_now(*program.modules[site.module].binary);
  if (spec.on_return) UTRACEFS_TRY(check_return_probe(site, program));
  UTRACEFS_TRY(probes.files()[site.module]->sites().check(site.address));
  if (spec.study && !has_open_types(spec.args)) {
    UTRACEFS_TRY(compile_fetches(spec, site, program, [](std::uint32_t) { return 0U; }));
  }
  for (const FetchArg& arg : spec.args) {
    if (arg.source != FetchArg::Source::kSymbol) continue;
    UTRACEFS_TRY(resolve_data(arg.text, site.module, program));
  }
  return {};
}

/// What it takes to find a target's functions in the SymbolMap, on any thread.
struct PlacedProgram {
  explicit PlacedProgram(const Target& target) : program(target.modules().program) {
    while (biases.size() < program.modules.size()) {
      biases.push_back(target.placement(static_cast<std::uint32_t>(biases.size())).bias);
    }
  }

  Program program;
  std::vector<std::uint64_t> biases;
};

/// What to do about an IFUNC whose choice cannot be probed, or is not known yet.
enum class Unfollowed : std::uint8_t { kGiveResolver, kLeaveOut };

void match_in_module(const PlacedProgram& placed, std::uint32_t position,
                     const std::string& pattern, Unfollowed unfollowed,
                     std::vector<FunctionMatch>& matches) {
  const Module& module = placed.program.modules[position];
  for (const Symbol& symbol : module.image().symbols()) {
    std::string name(symbol.name);
    if (symbol.kind == Symbol::Kind::kData || fnmatch(pattern.c_str(), name.c_str(), 0) != 0) {
      continue;
    }
    const auto followed = follow_symbol(placed.program, position, symbol);
    const bool is_followed = followed && *followed;
    if (!is_followed && unfollowed == Unfollowed::kLeaveOut) continue;
    const ProgramAddress site = is_followed ? **followed : ProgramAddress{position, symbol.address};
    const auto found = module.image().find(name);
    const bool unique = found && (*found)->address == symbol.address;
    matches.push_back({std::string(module.name()),
                       std::move(name),
                       {site.address.value + placed.biases[site.module]},
                       unique});
  }
}

/// Of an address's names, the first is the one that a user would think of.
void sort_matches(std::vector<FunctionMatch>& matches) {
  std::ranges::sort(matches, {}, [](const FunctionMatch& match) {
    return std::tuple(match.address, !match.unique, match.name.find_first_not_of('_'),
                      match.name.size(), std::string_view(match.name));
  });
}

BinaryStatus binary_status(const std::shared_ptr<const PlacedProgram>& placed,
                           std::uint32_t position) {
  const Module& module = placed->program.modules[position];
  const auto functions = [placed, position] {
    std::vector<FunctionMatch> matches;
    match_in_module(*placed, position, "*", Unfollowed::kLeaveOut, matches);
    sort_matches(matches);
    return matches;
  };
  const auto judge = [code = module.binary->code, image = module.binary->image,
                      name = std::string(module.name())] {
    return list_functions(code ? *code : *CodeMap::analyse(image), name);
  };
  return {std::string(module.name()),
          module.binary->fingerprint,
          {extent_of(module.image()).begin.value + placed->biases[position]},
          module.executable,
          module.relocated,
          functions,
          judge};
}

std::string remarks_on(const Probe& probe, const Binary& binary, ImageAddress site) {
  if (!is_bare_symbol(probe.location))
    return probe.spec.study ? probe.spec.study->remarks(binary) : "";
  const auto copies = binary.copies.find(site);
  if (copies == binary.copies.end() || copies->second == 0) return "";
  return fmt::format(
      "clones or inlined copies that are not covered: {}; quote the name to cover them",
      copies->second);
}

void describe_in_target(const Probe& probe, const Target& target, std::vector<SiteStatus>& lines) {
  SiteStatus line{
      probe.id, probe.form->cookie, target.pid(), {}, describe(probe.location), "-", "disabled",
      {}};
  if (const Error* error = target.refusal(probe.id)) {
    line.state = "refused";
    line.reason = error->message;
  }
  const ModuleList& modules = target.modules();
  const auto sites = probe.sites_in(modules.program);
  if (!sites) {
    if (!line.reason.empty()) lines.push_back(line);
    return;
  }
  for (const auto [module, address] : *sites) {
    SiteStatus& added = lines.emplace_back(line);
    added.address = modules.mappings[module].remote(address);
    added.symbol = modules.program.modules[module].describe(address);
    if (line.reason.empty())
      added.reason = remarks_on(probe, *modules.program.modules[module].binary, address);
    const ModuleCode& code = target.patcher().code().modules[module];
    const Site* site = code.file->sites().find(address);
    const SiteState* state = site != nullptr ? code.find(*site) : nullptr;
    if (state != nullptr && state->recipe != nullptr) added.kind = state->recipe->plan().kind();
    if (probe.enabled && line.reason.empty()) {
      added.state = state != nullptr && state->patched && state->wanted ? "armed" : "pending";
    }
  }
}

}  // namespace

Result<FixedLocation> fix_location(const Location& location, const TargetSet& targets,
                                   const GlobalSymbols& symbols) {
  if (const auto* file = std::get_if<FileLocation>(&location)) return FixedLocation(*file);
  if (const auto* address = std::get_if<AddressLocation>(&location)) {
    return fix_address(address->address, targets, symbols);
  }
  const auto& symbol = std::get<SymbolLocation>(location);
  if (symbol.module.empty() && symbol.kind == SymbolLocation::Kind::kSymbol &&
      symbol.symbol == GlobalSymbols::kTextStart) {
    const auto start = symbols.text_start();
    if (!start) return no_targets();
    return fix_address(start->value + symbol.offset, targets, symbols);
  }
  return FixedLocation(symbol);
}

std::set<std::shared_ptr<Binary>> unanalysed_binaries(const FixedLocation& location,
                                                      const TargetSet& targets) {
  std::set<std::shared_ptr<Binary>> binaries;
  for_each_site(location, targets, [&](const std::shared_ptr<Binary>& binary, ImageAddress) {
    if (!binary->code) binaries.insert(binary);
  });
  return binaries;
}

Result<void> check_probe(Probe& probe, const TargetSet& targets) {
  if (std::holds_alternative<FileLocation>(probe.location)) return {};
  std::optional<Error> unknown;
  std::set<std::pair<const Binary*, ImageAddress>> checked;
  for (const Target* target : targets.distinct()) {
    const Program& program = target->modules().program;
    const auto sites = probe.sites_in(program);
    if (!sites) {
      if (sites.error().cause != Cause::kUnknownSymbol) return sites.error();
      unknown = sites.error();
      continue;
    }
    for (const ProgramAddress site : *sites) {
      const std::pair<const Binary*, ImageAddress> key(program.modules[site.module].binary.get(),
                                                       site.address);
      if (!checked.insert(key).second) continue;
      if (const auto fit = check_site(probe.spec, site, *target->program()); !fit) {
        return program.explain(fit.error(), site);
      }
    }
  }
  probe.has_matched = !checked.empty();
  if (probe.has_matched) return {};
  if (unknown) return *unknown;
  const auto* symbol = std::get_if<SymbolLocation>(&probe.location);
  if (symbol != nullptr && symbol->module.empty() && (!probe.spec.study || targets.all().empty()))
    return no_targets();
  return {};
}

bool is_bare_symbol(const FixedLocation& location) {
  const auto* symbol = std::get_if<SymbolLocation>(&location);
  return symbol != nullptr && symbol->kind == SymbolLocation::Kind::kSymbol && symbol->offset == 0;
}

bool is_mid_function(const FixedLocation& location, const TargetSet& targets) {
  const auto* symbol = std::get_if<SymbolLocation>(&location);
  if (symbol != nullptr && symbol->offset == 0) return false;
  bool found = false;
  bool inside = false;
  for_each_site(location, targets,
                [&](const std::shared_ptr<Binary>& binary, ImageAddress address) {
                  found = found || binary->code;
                  inside = inside || (binary->code && !binary->code->is_function_entry(address));
                });
  return found ? inside : symbol != nullptr;
}

std::function<Result<std::vector<FunctionMatch>>()> match_errand(const TargetSet& targets,
                                                                 const std::string& module_name,
                                                                 const std::string& pattern) {
  using Matches = Result<std::vector<FunctionMatch>>;
  std::vector<std::pair<std::shared_ptr<const PlacedProgram>, std::uint32_t>> chosen;
  std::unordered_set<const Binary*> searched;
  for (const Target* target : targets.distinct()) {
    const auto placed = std::make_shared<const PlacedProgram>(*target);
    const std::vector<Module>& modules = placed->program.modules;
    for (std::uint32_t position = 0; position < modules.size(); ++position) {
      if ((module_name.empty() || modules[position].is_called(module_name)) &&
          searched.insert(modules[position].binary.get()).second) {
        chosen.emplace_back(placed, position);
      }
    }
  }
  return [chosen, module_name, pattern, has_targets = !targets.all().empty()]() -> Matches {
    if (!has_targets) return Error{ENOENT, "no process is being traced", Cause::kNoTargets};
    if (chosen.empty()) {
      return Error{ENOENT, fmt::format("no target has loaded {}", module_name),
                   Cause::kUnknownSymbol};
    }
    std::vector<FunctionMatch> matches;
    for (const auto& [placed, position] : chosen) {
      match_in_module(*placed, position, pattern, Unfollowed::kGiveResolver, matches);
    }
    sort_matches(matches);
    matches.erase(std::ranges::unique(matches, {}, &FunctionMatch::address).begin(), matches.end());
    return matches;
  };
}

void describe_sites(const Probe& probe, const TargetSet& targets, std::vector<SiteStatus>& lines) {
  const std::size_t before = lines.size();
  for (const auto& [pid, target] : targets.all()) {
    if (target->program() != nullptr) describe_in_target(probe, *target, lines);
  }
  if (lines.size() > before) return;
  lines.push_back(
      {probe.id, probe.form->cookie, 0, {}, describe(probe.location), "-", "pending", {}});
}

std::vector<BinaryStatus> list_binaries(const TargetSet& targets) {
  std::vector<BinaryStatus> binaries;
  std::unordered_set<const Binary*> listed;
  for (const Target* target : targets.distinct()) {
    const auto placed = std::make_shared<const PlacedProgram>(*target);
    const std::vector<Module>& modules = placed->program.modules;
    for (std::uint32_t position = 0; position < modules.size(); ++position) {
      if (listed.insert(modules[position].binary.get()).second) {
        binaries.push_back(binary_status(placed, position));
      }
    }
  }
  return binaries;
}

}  // namespace utracefs::probes
