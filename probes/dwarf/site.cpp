#include "probes/dwarf/site.h"

#include <fmt/core.h>

#include <algorithm>

#include "probes/base/text.h"

namespace utracefs::probes::dwarf {

Result<void> Sites::settle() {
  std::ranges::stable_sort(sites, {}, &Site::address);
  sites.erase(std::ranges::unique(sites, {}, &Site::address).begin(), sites.end());
  if (sites.size() <= kMaxSitesOfLocation) return {};
  return Error{E2BIG, fmt::format("it has more than {} copies", kMaxSitesOfLocation)};
}

Result<Site> site_at(Index& index, ImageAddress address) {
  const Result<Die> function = index.function_at(address);
  UTRACEFS_TRY(function);
  Site site{address, address, scopes_at(*function, address)};
  site.starts_call = function->entry() == address;
  const auto inlined = std::ranges::find(site.scopes, DW_TAG_inlined_subroutine, &Die::tag);
  site.scopes.erase(site.starts_call ? site.scopes.begin() + 1 : inlined, site.scopes.end());
  return site;
}

std::string name_address(const Image& image, ImageAddress address) {
  const Symbol* symbol = image.symbol_at(address);
  if (symbol == nullptr) return fmt::format("{:#x}", address.value);
  if (symbol->address == address) return printable(symbol->name);
  return fmt::format("{}+{:#x}", printable(symbol->name), address - symbol->address);
}

std::string list_some(const std::vector<std::string>& items) {
  constexpr std::size_t kMostListed = 24;
  std::string text;
  for (std::size_t i = 0; i < std::min(items.size(), kMostListed); ++i) {
    text.append(i == 0 ? "" : ", ").append(items[i]);
  }
  if (items.size() > kMostListed) text += fmt::format(" and {} more", items.size() - kMostListed);
  return items.empty() ? "none" : text;
}

}  // namespace utracefs::probes::dwarf
