#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "probes/elf/elf_file.h"

namespace utracefs::probes {

/// A table of ELF symbols with its strings.
struct RawSymbols {
  /// Longer names are treated as missing.
  static constexpr std::size_t kMaxName = 16384;

  std::vector<Elf64_Sym> symbols;
  std::vector<char> strings;

  /// Empty if `offset` is out of range. Moving the table leaves the text where it is.
  std::string_view string(std::uint64_t offset) const;
};

/// .dynsym, found as the loader finds it, without section headers.
RawSymbols read_dynamic_symbols(const ElfFile& file);

/// The names of the versions that the file defines, by index.
std::vector<std::string_view> read_version_names(const ElfFile& file, const RawSymbols& dynamic);

struct Relocation {
  ImageAddress place;
  std::uint32_t type = 0;
  std::uint32_t symbol = 0;  ///< An index into .dynsym.
  std::uint64_t addend = 0;
};

/// Visits all that the loader relocates. Packed relocations appear as relative ones.
void for_each_relocation(const ElfFile& file, const std::function<void(const Relocation&)>& visit);

}  // namespace utracefs::probes
