#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/format/call_tree.h"
#include "daemon/format/results.h"

/// Reads the tables of the mount. A row with too few columns is passed over.
namespace utracefs::cli {

using Columns = std::vector<std::string_view>;

/// Calls `visit` for each line that is no comment and has at least `least` columns.
void for_each_row(std::string_view text, char separator, std::size_t least,
                  const std::function<void(const Columns&)>& visit);
/// The number that `text` starts with, after any spaces, or 0.
std::uint64_t leading_number(std::string_view text, int base = 10);
/// From the three columns that start at `first`.
FunctionName function_in(const Columns& columns, std::size_t first);

/// "NAME VALUE" lines, as in utracefs/stats.
Counters parse_counters(std::string_view text);
std::vector<FunctionProfile> parse_profile_functions(std::string_view text);
std::vector<FunctionProfile> parse_profile_others(std::string_view text);
CallTree parse_profile_paths(std::string_view text);
UntracedFunctions parse_untraced_functions(std::string_view text);
std::vector<ListedFunction> parse_functions(std::string_view text);
/// The modules that utracefs/functions calls stripped.
std::vector<std::string> parse_stripped_modules(std::string_view text);
/// available_filter_functions. The executable's functions have no module there.
std::vector<FunctionName> parse_available_functions(std::string_view text);

struct LoggedError {
  std::string time;
  std::string message;
  std::string command;  ///< Empty if no command caused it.
  std::size_t column = 0;
};
std::vector<LoggedError> parse_error_log(std::string_view text);

}  // namespace utracefs::cli
