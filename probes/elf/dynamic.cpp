#include "probes/elf/dynamic.h"

#include "probes/arch/elf.h"

#include <cstring>

namespace utracefs::probes {
namespace {

/// Only the hash tables tell how long .dynsym is.
std::uint64_t count_dynamic_symbols(const ElfFile& file) {
  FileWindow window(file);
  if (const ImageAddress table{file.dynamic(DT_HASH)}; table.value != 0) {
    return window.load<std::uint32_t>(table + 4).value_or(0);
  }
  struct GnuHashHeader {
    std::uint32_t buckets, first_symbol, bloom_words, bloom_shift;
  };
  const ImageAddress table{file.dynamic(DT_GNU_HASH)};
  const auto header = window.load<GnuHashHeader>(table);
  if (table.value == 0 || !header) return 0;

  const ImageAddress buckets = table + sizeof *header + std::uint64_t{header->bloom_words} * 8;
  std::uint64_t last = 0;
  for (const std::uint64_t first : file.read<std::uint32_t>(buckets, header->buckets)) {
    last = std::max(last, first);
  }
  if (last < header->first_symbol) return header->first_symbol;
  // The low bit marks the end of a chain.
  const ImageAddress chains = buckets + std::uint64_t{header->buckets} * 4;
  while (window.load<std::uint32_t>(chains + (last - header->first_symbol) * 4).value_or(1) % 2 ==
         0) {
    ++last;
  }
  return last + 1;
}

void visit_packed_relocations(const ElfFile& file,
                              const std::function<void(const Relocation&)>& visit) {
  FileWindow window(file);
  std::uint64_t budget = file.size() / 8;  // No word is relocated twice.
  const auto visit_word = [&](ImageAddress place) {
    if (budget == 0) return;
    --budget;
    if (const auto addend = window.load<std::uint64_t>(place)) {
      visit({place, elf_machine::kRelative, 0, *addend});
    }
  };
  ImageAddress next;
  for (const std::uint64_t entry :
       file.read<std::uint64_t>({file.dynamic(DT_RELR)}, file.dynamic(DT_RELRSZ) / 8)) {
    if (entry % 2 == 0) {
      visit_word({entry});
      next = {entry + 8};
      continue;
    }
    for (unsigned bit = 1; bit < 64; ++bit, next = next + 8) {
      if ((entry >> bit & 1) != 0) visit_word(next);
    }
  }
}

}  // namespace

std::string_view RawSymbols::string(std::uint64_t offset) const {
  if (offset >= strings.size()) return {};
  const std::size_t room = std::min(strings.size() - offset, kMaxName + 1);
  const std::size_t size = ::strnlen(&strings[offset], room);
  return size == room ? std::string_view() : std::string_view(&strings[offset], size);
}

RawSymbols read_dynamic_symbols(const ElfFile& file) {
  return {file.read<Elf64_Sym>({file.dynamic(DT_SYMTAB)}, count_dynamic_symbols(file)),
          file.read<char>({file.dynamic(DT_STRTAB)}, file.dynamic(DT_STRSZ))};
}

std::vector<std::string_view> read_version_names(const ElfFile& file, const RawSymbols& dynamic) {
  std::vector<std::string_view> names;
  FileWindow window(file);
  ImageAddress at{file.dynamic(DT_VERDEF)};
  for (auto left = std::min<std::uint64_t>(file.dynamic(DT_VERDEFNUM), UINT16_MAX); left > 0;
       --left) {
    const auto definition = window.load<Elf64_Verdef>(at);
    if (!definition) break;
    const auto name = window.load<Elf64_Verdaux>(at + definition->vd_aux);
    if (name && (definition->vd_flags & VER_FLG_BASE) == 0) {
      names.resize(std::max(names.size(), std::size_t{definition->vd_ndx} + 1));
      names[definition->vd_ndx] = dynamic.string(name->vda_name);
    }
    if (definition->vd_next == 0) break;
    at = at + definition->vd_next;
  }
  return names;
}

void for_each_relocation(const ElfFile& file, const std::function<void(const Relocation&)>& visit) {
  for (const auto& [table, size] : {std::pair{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}}) {
    for (const Elf64_Rela& entry :
         file.read<Elf64_Rela>({file.dynamic(table)}, file.dynamic(size) / sizeof(Elf64_Rela))) {
      visit({{entry.r_offset},
             static_cast<std::uint32_t>(ELF64_R_TYPE(entry.r_info)),
             static_cast<std::uint32_t>(ELF64_R_SYM(entry.r_info)),
             static_cast<std::uint64_t>(entry.r_addend)});
    }
  }
  visit_packed_relocations(file, visit);
}

}  // namespace utracefs::probes
