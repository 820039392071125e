#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fs/filter/predicate.h"
#include "probes/base/result.h"
#include "probes/symbol_map.h"

namespace utracefs::fs {

/// What the names in a filter can refer to.
struct FilterScope {
  const EventFormat& format;
  const probes::SymbolMap& symbols;
  std::uint32_t cpu_count;
};

/// The longest string in a filter.
inline constexpr std::size_t kMaxFilterString = 255;

/// Reads the comparison that starts at `position` in `text`, and moves `position` past it.
Result<Predicate> parse_predicate(std::string_view text, std::size_t& position,
                                  const FilterScope& scope);

}  // namespace utracefs::fs
