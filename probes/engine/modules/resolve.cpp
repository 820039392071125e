#include "probes/engine/modules/resolve.h"

#include <fmt/core.h>

#include <algorithm>

namespace utracefs::probes {
namespace {

Result<std::vector<ProgramAddress>> resolve_symbol(const SymbolLocation& where,
                                                   const Program& program) {
  std::vector<ProgramAddress> sites;
  if (where.kind != SymbolLocation::Kind::kSymbol) return sites;
  std::optional<Error> unknown;
  for (std::uint32_t position = 0; position < program.modules.size(); ++position) {
    const Module& module = program.modules[position];
    if (!where.module.empty() && !names_module(where, module)) continue;
    const auto symbol = module.image().find(where.symbol);
    if (!symbol) {
      if (symbol.error().cause != Cause::kUnknownSymbol) return symbol.error();
      unknown = symbol.error();
      if (!where.module.empty()) module.binary->missed_symbol = true;
      continue;
    }
    const auto followed = follow_symbol(program, position, **symbol);
    UTRACEFS_TRY(followed);
    if (const auto& site = *followed) sites.push_back({site->module, site->address + where.offset});
    if (where.module.empty()) return sites;
  }
  if (sites.empty() && unknown) return *unknown;
  return sites;
}

}  // namespace

bool names_module(const SymbolLocation& location, const Module& module) {
  if (!location.file) return module.is_called(location.module);
  return location.file == module.binary->file || location.file == module.binary->mapped_as;
}

Result<std::optional<ProgramAddress>> follow_symbol(const Program& program, std::uint32_t position,
                                                    const Symbol& symbol) {
  const auto refusal = [&](std::string_view reason) {
    return Error{EINVAL, fmt::format("{} {}", symbol.name, reason), Cause::kUnsafeSite};
  };
  if (symbol.kind == Symbol::Kind::kData) return refusal("is data, not code");
  if (symbol.kind != Symbol::Kind::kIfunc) {
    return std::optional(ProgramAddress{position, symbol.address});
  }
  const Module& module = program.modules[position];
  if (!module.relocated) return std::optional<ProgramAddress>();
  const auto ifunc =
      std::ranges::lower_bound(module.ifuncs, symbol.address, {}, &IfuncChoice::resolver);
  if (ifunc == module.ifuncs.end() || ifunc->resolver != symbol.address) {
    return refusal("is an IFUNC whose choice is unknown");
  }
  if (ifunc->choice.module == ProgramAddress::kNoModule) {
    return refusal("leads into the vDSO, which cannot be patched");
  }
  return std::optional(ifunc->choice);
}

Result<std::vector<ProgramAddress>> resolve(const FixedLocation& location, const Program& program) {
  if (const auto* symbol = std::get_if<SymbolLocation>(&location)) {
    return resolve_symbol(*symbol, program);
  }
  const auto* file = std::get_if<FileLocation>(&location);
  std::vector<ProgramAddress> sites;
  for (std::uint32_t position = 0; position < program.modules.size(); ++position) {
    const Binary& binary = *program.modules[position].binary;
    if (file == nullptr) {
      const auto& in_image = std::get<ImageLocation>(location);
      if (in_image.image == binary.image) sites.push_back({position, in_image.address});
    } else if (file->file == binary.file || file->file == binary.mapped_as) {
      const auto address = binary.image->address_of_offset(file->offset);
      if (!address) {
        return Error{EINVAL, fmt::format("that offset of {} is not loaded", binary.name),
                     Cause::kUnsafeSite};
      }
      sites.push_back({position, *address});
    }
  }
  return sites;
}

Result<ProgramAddress> resolve_data(std::string_view name, std::uint32_t home,
                                    const Program& program) {
  const auto own = program.modules[home].image().find(name);
  // A global variable that the executable uses has been copied there.
  if (own && !(*own)->global) return ProgramAddress{home, (*own)->address};
  for (std::uint32_t position = 0; position < program.modules.size(); ++position) {
    const auto symbol = program.modules[position].image().find(name);
    if (symbol && (!own || (*symbol)->global)) return ProgramAddress{position, (*symbol)->address};
  }
  return Error{ENOENT, fmt::format("no symbol is called {}", name), Cause::kUnknownDataSymbol};
}

Result<void> check_return_probe(ProgramAddress site, const Program& program) {
  UTRACEFS_TRY(program.modules[site.module].binary->code->check_return_probe(site.address));
  for (const Module& module : program.modules) {
    if (module.image().soname() == "libunwind.so.8") {
      return Error{EINVAL, "libunwind.so.8 is loaded, and cannot unwind through a return probe",
                   Cause::kUnsafeSite};
    }
  }
  return {};
}

std::string describe(const FixedLocation& location) {
  if (const auto* symbol = std::get_if<SymbolLocation>(&location)) {
    const std::string start = (symbol->module.empty() ? "" : symbol->module + ':') +
                              (symbol->scope.empty() ? "" : symbol->scope + ':');
    if (symbol->kind == SymbolLocation::Kind::kLine) return start + std::to_string(symbol->line);
    if (symbol->kind != SymbolLocation::Kind::kSymbol) return start + symbol->symbol;
    return fmt::format("{}{}+{:#x}", start, symbol->symbol, symbol->offset);
  }
  const auto* file = std::get_if<FileLocation>(&location);
  return fmt::format(
      "{:#x}", file != nullptr ? file->offset : std::get<ImageLocation>(location).address.value);
}

}  // namespace utracefs::probes
