#pragma once

#include <set>
#include <span>
#include <string_view>

#include "probes/dwarf/description.h"
#include "probes/dwarf/index.h"

/// The work behind DebugSource's descriptions.
namespace utracefs::probes::dwarf {

Result<std::vector<Declaration>> describe_functions(Index& index,
                                                    std::span<const ImageAddress> functions,
                                                    const KeepGoing& keep_going);
Result<std::vector<LineVariables>> describe_lines(Index& index, std::string_view name,
                                                  std::string_view file,
                                                  const KeepGoing& keep_going);
Result<std::set<std::string>> list_source_files(DebugFiles& files, const KeepGoing& keep_going);
SourceLine find_line(Index& index, ImageAddress address);

}  // namespace utracefs::probes::dwarf
