#pragma once

#include "probes/engine/modules/program.h"
#include "probes/probe.h"

/// Finds a probe's sites, and the symbols that it reads, among a program's modules.
namespace utracefs::probes {

/// What an AddressLocation stands for.
struct ImageLocation {
  std::shared_ptr<const Image> image;
  ImageAddress address;
  std::shared_ptr<const void> hold;  ///< See Placement::hold.
};

/// A Location that means the same whichever targets there are.
using FixedLocation = std::variant<SymbolLocation, ImageLocation, FileLocation>;

/// Empty if the program has no such module, or cannot yet say where an IFUNC leads. Fails with
/// kUnknownSymbol if it has the module but not the symbol. A location in the terms of the source
/// leads nowhere here; see Study.
Result<std::vector<ProgramAddress>> resolve(const FixedLocation& location, const Program& program);

/// Whether the location, which names a module, means this one.
bool names_module(const SymbolLocation& location, const Module& module);

/// Where a symbol of the module at `position` leads. Nothing for an IFUNC that is not yet chosen.
Result<std::optional<ProgramAddress>> follow_symbol(const Program& program, std::uint32_t position,
                                                    const Symbol& symbol);

/// Looks in the module at `home` first. Fails with kUnknownDataSymbol.
Result<ProgramAddress> resolve_data(std::string_view name, std::uint32_t home,
                                    const Program& program);

/// Whether a return probe may go there. The module must have been analysed.
Result<void> check_return_probe(ProgramAddress site, const Program& program);

/// A location as a user would write it.
std::string describe(const FixedLocation& location);

}  // namespace utracefs::probes
