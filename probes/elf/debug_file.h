#pragma once

#include <optional>

#include "probes/elf/elf_file.h"

namespace utracefs::probes {

/// The separate debug file of `file` that has the section `wanted`. It is looked for where gdb
/// looks: by build id, then by debuglink. Its build id, or failing that its checksum, must match.
std::optional<ElfFile> find_debug_file(const ElfFile& file, const Image::Origin& origin,
                                       std::string_view wanted);

/// Where the debug file with this build id would be installed.
std::vector<std::string> build_id_paths(std::span<const std::uint8_t> build_id,
                                        const Image::Origin& origin);

/// MiniDebugInfo: the file of symbols that a stripped file keeps compressed in .gnu_debugdata.
std::optional<ElfFile> unpack_mini_debug_file(const ElfFile& file);

}  // namespace utracefs::probes
