#include "probes/libc/loaded_module.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace utracefs::probes {
namespace {

/// Bounds every walk through the process's tables.
constexpr std::uint32_t kLongestLoadedTable = 4096;

}  // namespace

std::optional<LoadedModule> LoadedModule::of(const MapEntry& entry,
                                             const std::vector<MapEntry>& map,
                                             const RemoteMemory& memory) {
  const MapEntry* first = &entry;
  while (first != map.data() && (first->offset != 0 || first->file != entry.file)) --first;
  const RemoteAddress base = first->range.begin;
  const auto header = memory.load<Elf64_Ehdr>(base);
  if (first->file != entry.file || !header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) {
    return std::nullopt;
  }

  LoadedModule module(memory);
  std::optional<std::uint64_t> bias;
  std::uint64_t dynamic = 0;
  for (std::uint32_t i = 0; i < std::min<std::uint32_t>(header->e_phnum, kLongestLoadedTable);
       ++i) {
    const auto segment = memory.load<Elf64_Phdr>(base + header->e_phoff + i * sizeof(Elf64_Phdr));
    if (!segment) return std::nullopt;
    if (segment->p_type == PT_DYNAMIC) dynamic = segment->p_vaddr;
    if (segment->p_type == PT_LOAD && !bias) {
      bias = base.value - (segment->p_vaddr - segment->p_offset);
    }
  }
  if (!bias) return std::nullopt;
  module.bias_ = *bias;
  if (dynamic != 0) module.read_dynamic_section({*bias + dynamic});
  return module;
}

void LoadedModule::read_dynamic_section(RemoteAddress address) {
  for (std::uint32_t i = 0; i < kLongestLoadedTable; ++i) {
    const auto entry = memory_->load<Elf64_Dyn>(address + i * sizeof(Elf64_Dyn));
    if (!entry || entry->d_tag == DT_NULL) return;
    // The loader adds the bias in place, unless the section is read-only.
    const std::uint64_t value = entry->d_un.d_ptr;
    const RemoteAddress table{value < bias_ ? value + bias_ : value};
    if (entry->d_tag == DT_SYMTAB) symbols_ = table;
    if (entry->d_tag == DT_STRTAB) strings_ = table;
    if (entry->d_tag == DT_GNU_HASH) gnu_hash_ = table;
    if (entry->d_tag == DT_HASH) sysv_hash_ = table;
  }
}

std::uint32_t LoadedModule::word(RemoteAddress table, std::uint64_t index) const {
  const auto value = memory_->load<std::uint32_t>(table + index * sizeof(std::uint32_t));
  return value ? *value : 0;
}

std::pair<std::uint32_t, std::uint32_t> LoadedModule::candidates(std::string_view name) const {
  if (gnu_hash_.value == 0) {
    return {0, sysv_hash_.value == 0 ? 0 : std::min(word(sysv_hash_, 1), kLongestLoadedTable)};
  }
  std::uint32_t hash = 5381;
  for (const char c : name) hash = hash * 33 + static_cast<unsigned char>(c);
  const std::uint64_t bucket_count = word(gnu_hash_, 0);
  const std::uint32_t first_hashed = word(gnu_hash_, 1);
  const RemoteAddress buckets = gnu_hash_ + 16 + word(gnu_hash_, 2) * sizeof(std::uint64_t);
  const std::uint32_t first = bucket_count == 0 ? 0 : word(buckets, hash % bucket_count);
  if (first == 0 || first < first_hashed) return {};
  std::uint32_t last = first;
  while (last - first < kLongestLoadedTable &&
         (word(buckets, bucket_count + last - first_hashed) & 1) == 0) {
    ++last;
  }
  return {first, last + 1};
}

std::vector<Range<RemoteAddress>> LoadedModule::find_all(std::string_view name) const {
  std::vector<Range<RemoteAddress>> found;
  for (auto [index, end] = candidates(name); index < end; ++index) {
    const auto symbol = memory_->load<Elf64_Sym>(symbols_ + index * sizeof(Elf64_Sym));
    if (symbol && symbol->st_shndx != SHN_UNDEF &&
        memory_->load_string(strings_ + symbol->st_name, name.size() + 1) == name) {
      const RemoteAddress begin{bias_ + symbol->st_value};
      found.push_back({begin, begin + symbol->st_size});
    }
  }
  return found;
}

std::optional<RemoteAddress> LoadedModule::find(std::string_view name) const {
  const std::vector<Range<RemoteAddress>> found = find_all(name);
  return found.empty() ? std::nullopt : std::optional(found.front().begin);
}

}  // namespace utracefs::probes
