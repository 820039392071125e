#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fs/hist/column_binder.h"
#include "fs/hist/hist_catalog.h"

/// What writing to `trigger` does to an event's histograms. Under the DrainLock, on a file that
/// has a HistHook; call HistCatalog::settle afterwards.
namespace utracefs::fs {

/// The most memory that one histogram may need when it is full.
inline constexpr std::size_t kMaxHistBytes = std::size_t{256} << 20;

enum class TriggerChange : std::uint8_t { kAdded, kOther };

/// Adds, pauses, resumes, clears or removes one. `parameters` is what follows `hist:`. A refusal
/// also goes to `error_log`.
Result<TriggerChange> edit_histograms(HistCatalog& catalog, EventFile& file,
                                      std::string_view parameters, HistIntent intent);

/// Removes them all, or none if another histogram refers to one.
void remove_histograms(HistCatalog& catalog, const EventFile& file);

}  // namespace utracefs::fs
