#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "daemon/format/results.h"

/// The results as tables for a terminal.
namespace utracefs::cli {

/// A line for each function, which starts with the name that a probe can use.
std::string function_list(const std::vector<ListedFunction>& functions);

/// The first `most` functions. Where they are of several modules, each names its own.
std::string profile_table(const Profile& profile, std::size_t most);

/// Where the CPU time outside the table's functions went, as comments. Empty without samples.
std::string cpu_summary(const Profile& profile);

/// The functions that the overhead budget dropped, as comments. Empty if there are none.
std::string dropped_list(const std::vector<UntracedFunction>& dropped);

/// A row for each key, with its count and a bar.
std::string bar_chart(const HistogramTable& table);

}  // namespace utracefs::cli
