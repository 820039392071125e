#pragma once

#include "probes/dwarf/site.h"
#include "probes/dwarf/source.h"

namespace utracefs::probes::dwarf {

/// The signature and the declaration.
FunctionDescription describe_declaration(const Die& function);
/// Also the lines, variables and copies of the function whose calls start at `sites`.
FunctionDescription describe_copies(std::span<const Site> sites);
FunctionDescription::Variable describe_variable(const Die& variable);

std::vector<std::string> list_source_files(DebugFiles& files);

}  // namespace utracefs::probes::dwarf
