#include "probes/kernel/symbols.h"

#include <fnmatch.h>

#include <algorithm>

#include "probes/kernel/lines.h"

namespace utracefs::probes::kernel {
namespace {

bool is_kernel_code(const SymbolInfo& symbol) {
  return std::string_view("TtWw").find(symbol.type) != std::string_view::npos;
}

bool is_in_module(const SymbolInfo& symbol, std::string_view module) {
  return module.empty() || symbol.module == (module == kKernelModule ? "" : module);
}

SymbolInfo info_of(const Binary& binary, const Symbol& symbol) {
  const char* const types = symbol.kind == Symbol::Kind::kData ? "dD" : "tT";
  return {binary.global(symbol.address), symbol.size, types[symbol.global ? 1 : 0], symbol.name,
          binary.is_executable ? std::string_view() : binary.module()};
}

}  // namespace

Symbols::Symbols(std::string kallsyms) : text_(std::move(kallsyms)) {
  for (std::string_view rest = text_; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    SymbolInfo symbol;
    symbol.address = {number_in(take_until(line, ' '), 16)};
    const std::string_view type = take_until(line, ' ');
    symbol.name = take_until(line, '\t');
    if (type.empty() || symbol.name.empty()) continue;
    symbol.type = type.front();
    if (line.size() > 2) symbol.module = line.substr(1, line.size() - 2);
    text_[static_cast<std::size_t>(symbol.name.data() - text_.data()) + symbol.name.size()] = '\0';
    // The others are offsets in per-CPU data. With kptr_restrict, all addresses are 0.
    if (is_kernel_address(symbol.address.value) || is_kernel_code(symbol))
      kernel_.push_back(symbol);
  }
  const auto by_address = [](const auto& a, const auto& b) { return a.address < b.address; };
  const auto modules = std::is_sorted_until(kernel_.begin(), kernel_.end(), by_address);
  std::stable_sort(modules, kernel_.end(), by_address);
  std::inplace_merge(kernel_.begin(), modules, kernel_.end(), by_address);
  for (std::size_t next = kernel_.size(); next-- > 1;) {
    const std::uint64_t gap = kernel_[next].address - kernel_[next - 1].address;
    kernel_[next - 1].size = gap != 0 ? gap : kernel_[next].size;
  }
}

void Symbols::add(const std::shared_ptr<Binary>& binary) {
  const std::scoped_lock lock(mutex_);
  binary->base = {kFirstBinaryAddress + binaries_.size() * Binary::kMaxSize};
  binaries_.push_back(binary);
}

std::vector<std::shared_ptr<const Binary>> Symbols::binaries() const {
  const std::scoped_lock lock(mutex_);
  return binaries_;
}

std::span<const SymbolInfo* const> Symbols::named(std::string_view name) const {
  constexpr std::hash<std::string_view> kHash;
  std::call_once(indexed_, [&] {
    std::vector<std::pair<std::size_t, const SymbolInfo*>> index;
    index.reserve(kernel_.size());
    for (const SymbolInfo& symbol : kernel_) index.emplace_back(kHash(symbol.name), &symbol);
    std::sort(index.begin(), index.end());
    for (const auto& [hash, symbol] : index) {
      hashes_.push_back(hash);
      by_name_.push_back(symbol);
    }
  });
  const auto [first, last] = std::equal_range(hashes_.begin(), hashes_.end(), kHash(name));
  return {by_name_.begin() + (first - hashes_.begin()), static_cast<std::size_t>(last - first)};
}

bool Symbols::has_function(std::string_view module, std::string_view name) const {
  return std::ranges::any_of(named(name), [&](const SymbolInfo* symbol) {
    return symbol->name == name && is_kernel_code(*symbol) && is_in_module(*symbol, module);
  });
}

std::vector<FunctionMatch> Symbols::match(std::string_view module,
                                          const std::string& pattern) const {
  std::vector<FunctionMatch> matches;
  for (const SymbolInfo& symbol : kernel_) {
    // A __pfx_ symbol is the padding before a function.
    if (!is_kernel_code(symbol) || !is_in_module(symbol, module) ||
        symbol.name.starts_with("__pfx_") || symbol.name.ends_with(".cold") ||
        ::fnmatch(pattern.c_str(), std::string(symbol.name).c_str(), 0) != 0) {
      continue;
    }
    const bool is_alias = !matches.empty() && matches.back().address == symbol.address;
    if (is_alias && symbol.address.value != 0) continue;
    matches.push_back({std::string(symbol.module.empty() ? kKernelModule : symbol.module),
                       std::string(symbol.name), symbol.address, named(symbol.name).size() == 1});
  }
  return matches;
}

std::optional<SymbolInfo> Symbols::find(GlobalAddress address) const {
  if (is_agents_address(address.value)) return targets_->find(address);
  if (const std::uint64_t label = address.value - kFirstLabelAddress; label < labels_.size()) {
    return SymbolInfo{address, 1, 't', labels_[label], {}};
  }
  if (!is_kernel_address(address.value)) {
    const std::scoped_lock lock(mutex_);
    const std::uint64_t index = (address.value - kFirstBinaryAddress) / Binary::kMaxSize;
    if (index >= binaries_.size()) return std::nullopt;
    const Binary& binary = *binaries_[index];
    const Symbol* const symbol = binary.image->symbol_at({address - binary.base});
    return symbol != nullptr ? std::optional(info_of(binary, *symbol)) : std::nullopt;
  }
  const auto after = std::ranges::upper_bound(kernel_, address, {}, &SymbolInfo::address);
  if (after == kernel_.begin()) return std::nullopt;
  // Of several names, the kernel prints the first.
  const SymbolInfo& symbol =
      *std::ranges::lower_bound(kernel_, std::prev(after)->address, {}, &SymbolInfo::address);
  constexpr std::uint64_t kLargestSymbol = 1 << 20;
  if (address - symbol.address >= std::min(symbol.size, kLargestSymbol)) return std::nullopt;
  return symbol;
}

std::optional<GlobalAddress> Symbols::address_of(std::string_view name) const {
  if (const auto address = targets_->address_of(name)) return address;
  for (const auto& binary : binaries()) {
    if (const auto symbol = binary->image->find(name)) return binary->global((*symbol)->address);
  }
  for (const SymbolInfo* symbol : named(name)) {
    if (symbol->name == name) return symbol->address;
  }
  return std::nullopt;
}

void Symbols::for_each(const std::function<void(const SymbolInfo&)>& visit) const {
  targets_->for_each(visit);
  for (const auto& binary : binaries()) {
    for (const Symbol& symbol : binary->image->symbols()) visit(info_of(*binary, symbol));
  }
  for (const SymbolInfo& symbol : kernel_) visit(symbol);
}

}  // namespace utracefs::probes::kernel
