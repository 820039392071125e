#include "probes/engine/modules/resolve.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <unordered_set>

namespace utracefs::probes {
namespace {

/// Adds where `symbol` leads, if that is known yet.
Result<void> add_function(const Module& module, const Symbol& symbol, std::uint64_t offset,
                          const ModuleList& modules, std::vector<Spot>& spots) {
  if (symbol.kind == Symbol::Kind::kData) {
    return Error{EINVAL, fmt::format("{} is data, not code", symbol.name), Cause::kUnsafeSite};
  }
  if (symbol.kind != Symbol::Kind::kIfunc) {
    spots.push_back({&module, symbol.address + offset});
    return {};
  }
  if (!module.relocated) return {};
  const auto choice = modules.ifunc_choice(module, symbol.address);
  const Module* owner = choice ? modules.at(*choice) : nullptr;
  if (!choice || owner == nullptr) {
    const char* const reason = choice ? "leads into the vDSO, which cannot be patched"
                                      : "is an IFUNC whose choice is unknown";
    return Error{EINVAL, fmt::format("{} {}", symbol.name, reason), Cause::kUnsafeSite};
  }
  spots.push_back({owner, owner->local(*choice) + offset});
  return {};
}

Result<std::vector<Spot>> resolve_symbol(const SymbolLocation& where, const ModuleList& modules) {
  std::vector<Spot> spots;
  std::optional<Error> unknown;
  for (const auto& module : modules.all()) {
    if (!where.module.empty() && !module->is_called(where.module)) continue;
    const auto symbol = module->image().find(where.symbol);
    if (!symbol) {
      if (symbol.error().cause != Cause::kUnknownSymbol) return symbol.error();
      unknown = symbol.error();
      continue;
    }
    UTRACEFS_TRY(add_function(*module, **symbol, where.offset, modules, spots));
    if (where.module.empty()) return spots;
  }
  if (spots.empty() && unknown) return *unknown;
  return spots;
}

void match_in_module(const Module& module, const ModuleList& modules, const std::string& pattern,
                     std::vector<FunctionMatch>& matches) {
  for (const Symbol& symbol : module.image().symbols()) {
    std::string name(symbol.name);
    if (symbol.kind == Symbol::Kind::kData || fnmatch(pattern.c_str(), name.c_str(), 0) != 0) {
      continue;
    }
    std::vector<Spot> spots;
    if (!add_function(module, symbol, 0, modules, spots) || spots.empty()) {
      spots = {{&module, symbol.address}};
    }
    const auto found = module.image().find(name);
    const bool unique = found && (*found)->address == symbol.address;
    matches.push_back({module.executable ? module.binary->name : module.placement->module,
                       std::move(name), spots[0].module->global(spots[0].address), unique});
  }
}

}  // namespace

bool names_module(const Place& place, const Module& module) {
  if (const auto* symbol = std::get_if<SymbolLocation>(&place)) {
    return !symbol->module.empty() && module.is_called(symbol->module);
  }
  if (const auto* file = std::get_if<FileLocation>(&place)) {
    return file->file == module.binary->file || file->file == module.binary->mapped_as;
  }
  return std::get<ImageLocation>(place).image == module.binary->image;
}

Result<std::vector<Spot>> resolve(const Place& place, const ModuleList& modules) {
  if (const auto* symbol = std::get_if<SymbolLocation>(&place)) {
    return resolve_symbol(*symbol, modules);
  }
  std::vector<Spot> spots;
  for (const auto& module : modules.all()) {
    if (!names_module(place, *module)) continue;
    const auto* file = std::get_if<FileLocation>(&place);
    const auto address = file != nullptr ? module->image().address_of_offset(file->offset)
                                         : std::get<ImageLocation>(place).address;
    if (!address) {
      return Error{EINVAL, fmt::format("that offset of {} is not loaded", module->binary->name),
                   Cause::kUnsafeSite};
    }
    spots.push_back({module.get(), *address});
  }
  return spots;
}

Result<RemoteAddress> resolve_data(std::string_view name, const Module& home,
                                   const ModuleList& modules) {
  const auto own = home.image().find(name);
  // A global variable that the executable uses has been copied there.
  if (own && !(*own)->global) return home.remote((*own)->address);
  for (const auto& module : modules.all()) {
    if (const auto symbol = module->image().find(name); symbol && (!own || (*symbol)->global)) {
      return module->remote((*symbol)->address);
    }
  }
  return Error{ENOENT, fmt::format("no symbol is called {}", name), Cause::kUnknownDataSymbol};
}

Error at_site(Error error, Spot spot) {
  error.message = fmt::format("{}: {}", spot.module->describe(spot.address), error.message);
  return error;
}

bool forbids_return_probes(const Module& module) {
  return module.image().soname() == "libunwind.so.8";
}

Result<void> check_return_probe(Spot spot, const ModuleList& modules) {
  UTRACEFS_TRY(spot.module->binary->code->check_return_probe(spot.address));
  for (const auto& module : modules.all()) {
    if (forbids_return_probes(*module)) {
      return Error{EINVAL, "libunwind.so.8 is loaded, and cannot unwind through a return probe",
                   Cause::kUnsafeSite};
    }
  }
  return {};
}

Result<std::vector<FunctionMatch>> match_functions(std::span<const ModuleList* const> targets,
                                                   const std::string& module_name,
                                                   const std::string& pattern) {
  std::vector<FunctionMatch> matches;
  std::unordered_set<const Binary*> searched;
  for (const ModuleList* modules : targets) {
    for (const auto& module : modules->all()) {
      if ((module_name.empty() || module->is_called(module_name)) &&
          searched.insert(module->binary.get()).second) {
        match_in_module(*module, *modules, pattern, matches);
      }
    }
  }
  if (targets.empty()) return Error{ENOENT, "no process is being traced", Cause::kNoTargets};
  if (searched.empty()) {
    return Error{ENOENT, fmt::format("no target has loaded {}", module_name),
                 Cause::kUnknownSymbol};
  }
  // Of an address's names, the one to keep is the one that a user would think of.
  std::ranges::sort(matches, {}, [](const FunctionMatch& match) {
    return std::tuple(match.address, !match.unique, match.name.find_first_not_of('_'),
                      match.name.size(), std::string_view(match.name));
  });
  matches.erase(std::ranges::unique(matches, {}, &FunctionMatch::address).begin(), matches.end());
  return matches;
}

std::string describe(const Place& place) {
  if (const auto* symbol = std::get_if<SymbolLocation>(&place)) {
    return fmt::format("{}{}{}+{:#x}", symbol->module, symbol->module.empty() ? "" : ":",
                       symbol->symbol, symbol->offset);
  }
  const auto* file = std::get_if<FileLocation>(&place);
  return fmt::format("{:#x}",
                     file != nullptr ? file->offset : std::get<ImageLocation>(place).address.value);
}

}  // namespace utracefs::probes
