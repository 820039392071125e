#pragma once

#include <cstdint>

#include "fs/hist/variable_finder.h"

namespace utracefs::fs {

inline constexpr std::size_t kMaxHistValues = 3;
inline constexpr std::size_t kMaxHistSortKeys = 2;
/// A string of any length and a stack.
inline constexpr std::size_t kMaxHistKeyBytes = 384;

/// A command that removes a histogram repeats the names of its variables; any other may not.
enum class HistIntent : std::uint8_t { kAdd, kRemove };

/// Fills in all that HistPlan::signature needs: values, variables, keys, order and actions' text.
Result<void> bind_columns(HistDraft& draft, HistIntent intent);

}  // namespace utracefs::fs
