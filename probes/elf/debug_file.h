#pragma once

#include <optional>

#include "probes/elf/elf_file.h"

namespace utracefs::probes {

/// The split debug file of `file`, looked for where gdb looks: by build id, then by debuglink.
/// One is used only if its build id, or failing that its checksum, matches.
std::optional<ElfFile> find_debug_file(const ElfFile& file, const Image::Origin& origin);

}  // namespace utracefs::probes
