#include "probes/elf/symbol_table.h"

#include <fmt/core.h>

#include <numeric>
#include <tuple>

#include "probes/base/text.h"
#include "probes/elf/demangle.h"

namespace utracefs::probes {
namespace {

constexpr std::uint16_t kHiddenVersion = 0x8000;
constexpr std::size_t kMaxCandidatesListed = 16;
/// How far symbol_at looks back, past labels and aliases, for a symbol that covers an address.
constexpr int kMaxNestedSymbols = 64;

std::uint32_t hash_symbol_name(std::string_view name) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>{}(name));
}

std::size_t part_of(std::uint32_t hash, std::size_t parts) { return hash * parts >> 32; }

/// Less is better known: malloc comes before __libc_malloc, and free before the obsolete cfree.
auto obscurity(const Symbol& symbol) {
  return std::tuple(symbol.size == 0, symbol.old_version, !symbol.global,
                    symbol.name.find_first_not_of('_'), symbol.name.size(), symbol.name);
}

/// A piece or variant that the compiler made of a function, such as f.cold or f.part.0.
bool is_compiler_clone(std::string_view name) { return name.find('.') != std::string_view::npos; }

}  // namespace

SymbolTable::SymbolTable(const ElfFile& file, const ElfFile* debug) {
  std::vector<Definition> definitions;
  read_dynamic(file, definitions);
  read_static(file, debug != nullptr ? *debug : file, definitions);
  index(definitions);
}

std::optional<SymbolTable::Definition> SymbolTable::define(const ElfFile& file,
                                                           const Elf64_Sym& raw,
                                                           std::string_view name) {
  if (name.empty() || raw.st_shndx == SHN_UNDEF || raw.st_shndx == SHN_ABS) return std::nullopt;
  Symbol symbol{
      .name = name, .address = {raw.st_value}, .global = ELF64_ST_BIND(raw.st_info) != STB_LOCAL};
  const Segment* segment = file.segment_at(symbol.address);
  if (segment == nullptr) return std::nullopt;
  symbol.size = std::min(raw.st_size, segment->range.end - symbol.address);
  switch (ELF64_ST_TYPE(raw.st_info)) {
    case STT_FUNC:
      break;
    case STT_GNU_IFUNC:
      symbol.kind = Symbol::Kind::kIfunc;
      break;
    case STT_OBJECT:
      symbol.kind = Symbol::Kind::kData;
      break;
    case STT_NOTYPE:
      if (name.starts_with('.')) return std::nullopt;  // A note that a tool left for itself.
      symbol.untyped = true;
      if (!segment->executable) symbol.kind = Symbol::Kind::kData;
      break;
    default:
      return std::nullopt;
  }
  return Definition{symbol, {}};
}

void SymbolTable::read_dynamic(const ElfFile& file, std::vector<Definition>& definitions) {
  RawSymbols table = read_dynamic_symbols(file);
  if (const std::uint64_t offset = file.dynamic(DT_SONAME)) soname_ = table.string(offset);
  const std::vector<std::string_view> version_names = read_version_names(file, table);
  const ImageAddress version_table{file.dynamic(DT_VERSYM)};
  const auto versions =
      file.read<std::uint16_t>(version_table, version_table.value != 0 ? table.symbols.size() : 0);

  definitions.reserve(table.symbols.size());
  for (std::size_t i = 0; i < table.symbols.size(); ++i) {
    auto definition = define(file, table.symbols[i], table.string(table.symbols[i].st_name));
    if (!definition) continue;
    const std::size_t version = i < versions.size() ? versions[i] : 0;
    if (version % kHiddenVersion < version_names.size()) {
      definition->version = version_names[version % kHiddenVersion];
      definition->symbol.old_version = version >= kHiddenVersion && !definition->version.empty();
    }
    definitions.push_back(*definition);
  }
  dynamic_strings_ = std::move(table.strings);
}

void SymbolTable::read_static(const ElfFile& file, const ElfFile& holder,
                              std::vector<Definition>& definitions) {
  const ElfFile::Section* section = holder.section(".symtab");
  if (section == nullptr || section->header.sh_link >= holder.sections().size()) return;
  const Elf64_Shdr& strings = holder.sections()[section->header.sh_link].header;
  RawSymbols table{holder.read_at_offset<Elf64_Sym>(section->header.sh_offset,
                                                    section->header.sh_size / sizeof(Elf64_Sym)),
                   holder.read_at_offset<char>(strings.sh_offset, strings.sh_size)};

  definitions.reserve(definitions.size() + table.symbols.size());
  for (const Elf64_Sym& raw : table.symbols) {
    if (raw.st_shndx < holder.sections().size() &&
        (holder.sections()[raw.st_shndx].header.sh_flags & SHF_ALLOC) == 0) {
      continue;
    }
    const std::string_view name = table.string(raw.st_name);
    const std::size_t at = name.find('@');
    auto definition = define(file, raw, name.substr(0, at));
    if (!definition) continue;
    if (at != std::string_view::npos) {
      const bool is_default = name.substr(at).starts_with("@@");
      definition->version = name.substr(at + (is_default ? 2 : 1));
      definition->symbol.old_version = !is_default && !definition->version.empty();
    }
    definitions.push_back(*definition);
  }
  static_strings_ = std::move(table.strings);
}

void SymbolTable::index(std::vector<Definition>& definitions) {
  // Repeats end up side by side, the default version first.
  std::ranges::sort(definitions, [](const Definition& a, const Definition& b) {
    if (a.symbol.address != b.symbol.address) return a.symbol.address < b.symbol.address;
    if (const auto order = a.symbol.name <=> b.symbol.name; std::is_neq(order)) {
      return std::is_lt(order);
    }
    return obscurity(a.symbol) < obscurity(b.symbol);
  });
  for (const auto& [symbol, version] : definitions) {
    const bool repeat = !symbols_.empty() && symbols_.back().address == symbol.address &&
                        symbols_.back().name == symbol.name;
    if (!repeat) symbols_.push_back(symbol);
    const auto number = static_cast<std::uint32_t>(symbols_.size() - 1);
    if (!version.empty()) versions_.push_back({number, version});
    if (repeat) continue;
    keys_.push_back({hash_symbol_name(symbol.name), number});
    if (const std::string_view identifier = global_identifier(symbol.name); !identifier.empty()) {
      keys_.push_back({hash_symbol_name(identifier), number});
    }
  }
  symbols_.shrink_to_fit();
  keys_.shrink_to_fit();
  versions_.shrink_to_fit();
  std::ranges::sort(keys_, {}, &Key::hash);

  constexpr std::size_t kKeysPerPart = 8;
  parts_.resize(keys_.size() / kKeysPerPart + 2);
  for (const Key& key : keys_) ++parts_[part_of(key.hash, parts_.size() - 1) + 1];
  std::partial_sum(parts_.begin(), parts_.end(), parts_.begin());
}

std::span<const SymbolTable::Key> SymbolTable::keys_of(std::string_view name) const {
  const std::uint32_t hash = hash_symbol_name(name);
  const std::size_t part = part_of(hash, parts_.size() - 1);
  return std::ranges::equal_range(keys_.begin() + parts_[part], keys_.begin() + parts_[part + 1],
                                  hash, {}, &Key::hash);
}

void SymbolTable::index_demangled() const {
  for (std::uint32_t i = 0; i < symbols_.size(); ++i) {
    const std::string full = demangle(symbols_[i].name);
    if (full.empty()) continue;
    for (const std::string& spelling : {full, qualified_name(full)}) {
      demangled_keys_.push_back({hash_symbol_name(without_blanks(spelling)), i});
    }
  }
  std::ranges::sort(demangled_keys_, {}, &Key::hash);
}

std::span<const SymbolTable::Version> SymbolTable::versions_of(const Symbol& symbol) const {
  const auto number = static_cast<std::uint32_t>(&symbol - symbols_.data());
  return std::ranges::equal_range(versions_, number, {}, &Version::symbol);
}

SymbolTable::Matches SymbolTable::match_plain(std::string_view name) const {
  std::string_view version;
  if (const std::size_t at = name.find('@'); at != std::string_view::npos) {
    version = name.substr(name.rfind('@') + 1);
    name = name.substr(0, at);
    if (version.empty()) return {};
  }
  Matches exact;
  Matches old_versions;
  Matches mangled;
  for (const Key& key : keys_of(name)) {
    const Symbol& symbol = symbols_[key.symbol];
    if (!version.empty() && std::ranges::count(versions_of(symbol), version, &Version::name) == 0)
      continue;
    if (symbol.name == name) {
      (symbol.old_version ? old_versions : exact).push_back(&symbol);
    } else if (global_identifier(symbol.name) == name && !is_compiler_clone(symbol.name)) {
      mangled.push_back(&symbol);
    }
  }
  if (!exact.empty()) return exact;
  return old_versions.empty() ? mangled : old_versions;
}

SymbolTable::Matches SymbolTable::match_demangled(std::string_view name) const {
  std::call_once(demangled_once_, [this] { index_demangled(); });
  const std::string wanted = without_blanks(name);
  Matches matches;
  for (const Key& key :
       std::ranges::equal_range(demangled_keys_, hash_symbol_name(wanted), {}, &Key::hash)) {
    const Symbol& symbol = symbols_[key.symbol];
    const std::string full = demangle(symbol.name);
    if (without_blanks(full) == wanted ||
        (!is_compiler_clone(symbol.name) && without_blanks(qualified_name(full)) == wanted)) {
      matches.push_back(&symbol);
    }
  }
  return matches;
}

Error SymbolTable::ambiguity(std::string_view name,
                             std::span<const Symbol* const> candidates) const {
  std::string message = fmt::format("{} is not unique:", printable(name));
  for (const Symbol* symbol : candidates.first(std::min(candidates.size(), kMaxCandidatesListed))) {
    const std::string demangled = demangle(symbol->name);
    const std::string_view version = symbol->old_version ? versions_of(*symbol).front().name : "";
    message += fmt::format("{} {}{}{} at {:#x}", symbol == candidates.front() ? "" : ",",
                           printable(demangled.empty() ? symbol->name : demangled),
                           version.empty() ? "" : "@", printable(version), symbol->address.value);
  }
  if (candidates.size() > kMaxCandidatesListed) {
    message += fmt::format(" and {} more", candidates.size() - kMaxCandidatesListed);
  }
  return {EADDRNOTAVAIL, std::move(message), Cause::kAmbiguousSymbol};
}

Result<const Symbol*> SymbolTable::find(std::string_view name) const {
  Matches matches = match_plain(name);
  if (matches.empty() && name.find_first_of(":(< ") != std::string_view::npos) {
    matches = match_demangled(name);
  }
  if (matches.empty()) {
    return Error{ENOENT, fmt::format("no symbol {}", printable(name)), Cause::kUnknownSymbol};
  }
  std::ranges::sort(matches);
  const auto repeats = std::ranges::unique(matches, {}, &Symbol::address);
  matches.erase(repeats.begin(), repeats.end());
  if (matches.size() > 1) return ambiguity(name, matches);
  return matches.front();
}

const Symbol* SymbolTable::symbol_at(ImageAddress address) const {
  const Symbol* best = nullptr;
  auto next = std::ranges::upper_bound(symbols_, address, {}, &Symbol::address);
  for (int left = kMaxNestedSymbols; next != symbols_.begin() && left > 0; --left) {
    const Symbol& symbol = *--next;
    if (best != nullptr && symbol.address != best->address) break;
    if (address - symbol.address >= std::max<std::uint64_t>(symbol.size, 1)) continue;
    if (best == nullptr || obscurity(symbol) < obscurity(*best)) best = &symbol;
  }
  return best;
}

}  // namespace utracefs::probes
