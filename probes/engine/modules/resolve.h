#pragma once

#include "probes/engine/bind/registration.h"
#include "probes/engine/modules/module_list.h"

/// Finds a probe's place, and the symbols that it reads, among a target's modules.
namespace utracefs::probes {

struct Spot {
  const Module* module = nullptr;
  ImageAddress address;
};

/// Empty if the target has no such module, or cannot yet say where an IFUNC leads. Fails with
/// kUnknownSymbol if it has the module but not the symbol.
Result<std::vector<Spot>> resolve(const Place& place, const ModuleList& modules);

/// Whether the place names that module, rather than just a symbol that may be anywhere.
bool names_module(const Place& place, const Module& module);

/// Looks in `home` first. Fails with kUnknownDataSymbol.
Result<RemoteAddress> resolve_data(std::string_view name, const Module& home,
                                   const ModuleList& modules);

/// `error`, with the spot's name before its message.
Error at_site(Error error, Spot spot);

/// Whether the module's presence rules out return probes in the whole process.
bool forbids_return_probes(const Module& module);

/// Whether a return probe may go there. The module must have been analysed.
Result<void> check_return_probe(Spot spot, const ModuleList& modules);

/// The functions of the targets that match; see Engine::match_functions.
Result<std::vector<FunctionMatch>> match_functions(std::span<const ModuleList* const> targets,
                                                   const std::string& module_name,
                                                   const std::string& pattern);

/// A place as a user would write it.
std::string describe(const Place& place);

}  // namespace utracefs::probes
