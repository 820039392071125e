#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "probes/elf/dynamic.h"

namespace utracefs::probes {

/// The symbols of one file, by address and by name. Safe to use from any thread.
class SymbolTable {
 public:
  /// `debug` is the file's split debug file, or null.
  SymbolTable(const ElfFile& file, const ElfFile* debug);

  std::string_view soname() const { return soname_; }
  std::span<const Symbol> symbols() const { return symbols_; }
  Result<const Symbol*> find(std::string_view name) const;
  const Symbol* symbol_at(ImageAddress address) const;

 private:
  /// One spelling of a symbol's name.
  struct Key {
    std::uint32_t hash;
    std::uint32_t symbol;
  };
  /// One version that a symbol has, be it the default one.
  struct Version {
    std::uint32_t symbol;
    std::string_view name;
  };
  struct Definition {
    Symbol symbol;
    std::string_view version;
  };
  using Matches = std::vector<const Symbol*>;

  static std::optional<Definition> define(const ElfFile& file, const Elf64_Sym& raw,
                                          std::string_view name);
  void read_dynamic(const ElfFile& file, std::vector<Definition>& definitions);
  void read_static(const ElfFile& file, const ElfFile& holder,
                   std::vector<Definition>& definitions);
  void index(std::vector<Definition>& definitions);
  void index_demangled() const;
  std::span<const Key> keys_of(std::string_view name) const;
  std::span<const Version> versions_of(const Symbol& symbol) const;
  Error ambiguity(std::string_view name, std::span<const Symbol* const> candidates) const;
  Matches match_plain(std::string_view name) const;
  Matches match_demangled(std::string_view name) const;

  std::vector<char> dynamic_strings_;
  std::vector<char> static_strings_;
  std::string_view soname_;
  std::vector<Symbol> symbols_;
  std::vector<Key> keys_;  ///< By hash.
  /// Where the keys of each equal part of the hashes start, and the last part ends.
  std::vector<std::uint32_t> parts_;
  std::vector<Version> versions_;  ///< By symbol.
  mutable std::once_flag demangled_once_;
  mutable std::vector<Key> demangled_keys_;
};

}  // namespace utracefs::probes
