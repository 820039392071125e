#pragma once

#include <link.h>

#include <cstdint>
#include <string_view>

/// The modules of the calling process, as glibc's loader describes them.
namespace utracefs::libc {

inline std::uint64_t dynamic_value(const link_map& module, std::int64_t tag) {
  for (const ElfW(Dyn)* entry = module.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

/// The loader adds the bias to these entries unless the dynamic section is read-only.
template <typename T>
const T* dynamic_table(const link_map& module, std::int64_t tag) {
  const std::uint64_t value = dynamic_value(module, tag);
  return reinterpret_cast<const T*>(value != 0 && value < module.l_addr ? value + module.l_addr
                                                                        : value);
}

/// Calls `visit` with each dynamic symbol that the module defines.
template <typename Visit>
void for_each_definition(const link_map& module, Visit visit) {
  std::uint32_t first = 0;
  std::uint32_t end = 0;
  if (const auto* hash = dynamic_table<std::uint32_t>(module, DT_GNU_HASH)) {
    // Only definitions are hashed. The last bucket in use starts the chain that ends the table.
    const std::uint32_t* const buckets = hash + 4 + std::size_t{2} * hash[2];
    first = hash[1];
    for (std::uint32_t i = 0; i < hash[0]; ++i) end = buckets[i] > end ? buckets[i] : end;
    if (end == 0 || end < first) return;
    while (buckets[hash[0] + end++ - first] % 2 == 0) {
    }
  } else if (const auto* old_hash = dynamic_table<std::uint32_t>(module, DT_HASH)) {
    end = old_hash[1];
  }
  const auto* symbols = dynamic_table<ElfW(Sym)>(module, DT_SYMTAB);
  for (std::uint32_t i = first; symbols != nullptr && i < end; ++i) {
    if (symbols[i].st_shndx != SHN_UNDEF) visit(symbols[i]);
  }
}

/// The address of the first function of that name in a module after `module`, or 0.
inline std::uint64_t find_next_function(const link_map& module, std::string_view name) {
  std::uint64_t address = 0;
  for (const link_map* next = module.l_next; next != nullptr && address == 0; next = next->l_next) {
    const char* const names = dynamic_table<char>(*next, DT_STRTAB);
    for_each_definition(*next, [&](const ElfW(Sym) & symbol) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && name == names + symbol.st_name) {
        address = next->l_addr + symbol.st_value;
      }
    });
  }
  return address;
}

/// Whether the module came with the program, by LD_PRELOAD. Those precede the loader in its list,
/// and whatever dlopen brings follows it.
inline bool is_preloaded(const link_map& module, const r_debug& loader) {
  for (const link_map* next = module.l_next; next != nullptr; next = next->l_next) {
    if (next->l_addr == loader.r_ldbase) return true;
  }
  return false;
}

/// Of the modules that are linked with `-z initfirst`, only the last has its constructors run
/// first. Before glibc 2.34, libpthread is one. Returns whether `module` loses to another.
inline bool starts_after_others(const link_map& module) {
  for (const link_map* next = module.l_next; next != nullptr; next = next->l_next) {
    if ((dynamic_value(*next, DT_FLAGS_1) & DF_1_INITFIRST) != 0) return true;
  }
  return false;
}

/// Where the loader notes the module's dynamic entry with that tag, which is below DT_NUM. The
/// table follows the public part of a link_map. Null if it is not there.
inline const ElfW(Dyn) * *noted_entry(link_map& module, std::int64_t tag) {
  struct PrivateLinkMap {
    link_map shown;
    link_map* real;
    long name_space;
    void* names;
    const ElfW(Dyn) * entries[DT_NUM];
  };
  auto& whole = reinterpret_cast<PrivateLinkMap&>(module);
  for (const ElfW(Dyn)* entry = module.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_SYMTAB && whole.entries[DT_SYMTAB] == entry) return &whole.entries[tag];
  }
  return nullptr;
}

}  // namespace utracefs::libc
