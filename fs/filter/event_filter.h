#pragma once

#include <string>
#include <string_view>

#include "fs/filter/filter.h"
#include "fs/model/instance.h"

/// Filters as an instance's events and groups have them. For the strand, which sets them under
/// the DrainLock.
namespace utracefs::fs {

/// The longest write to `filter` or `trigger`.
inline constexpr std::size_t kMaxQueryLength = 4095;

/// What Linux sees of a write to `filter` or `trigger`: it stops at a NUL and at trailing space.
Result<std::string_view> query_text(std::string_view written);

/// Notes in `error_log` if a refused write had a byte that its writer cannot see.
void explain_refused_query(Instance& instance, std::string_view written);

/// Compiles a filter for the file's records. A refusal also goes to `error_log`.
Result<Filter> compile_filter(EventFile& file, std::string_view text);

/// Replaces the filter, or with `0` removes it. After a refusal every record passes.
Result<void> set_event_filter(EventFile& file, std::string_view text);
/// Null if it has none.
const Filter* event_filter(const EventFile& file);
std::string event_filter_text(const EventFile& file);

/// Sets the filter of each event in the group. Fails only if none of them can take it.
Result<void> set_group_filter(Instance& instance, const std::string& group, std::string_view text);
std::string group_filter_text(const Instance& instance, const std::string& group);

}  // namespace utracefs::fs
