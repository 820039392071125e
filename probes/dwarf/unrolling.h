#pragma once

#include "probes/dwarf/site.h"

namespace utracefs::probes::dwarf {

/// Tells the user of the copies that `site` may not stand for. gcc marks each copy that it makes by
/// unrolling a loop. LLVM does not, so there only the repeated instructions give them away.
void warn_of_unrolling(const Image& image, const Site& site, Sites& found);

}  // namespace utracefs::probes::dwarf
