#include "daemon/parse/tables.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "daemon/format/text.h"
#include "fs/text/scan.h"
#include "probes/elf/demangle.h"

namespace utracefs::cli {

void for_each_row(std::string_view text, char separator, std::size_t least,
                  const std::function<void(const Columns&)>& visit) {
  for (const std::string_view line : fs::split(text, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    const Columns columns = fs::split(line, separator);
    if (columns.size() >= least) visit(columns);
  }
}

std::uint64_t leading_number(std::string_view text, int base) {
  text = fs::trim_front(text);
  if (base == 16) fs::skip_prefix(text, "0x");
  std::uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number, base);
  return number;
}

FunctionName function_in(const Columns& columns, std::size_t first) {
  return {unescaped(columns[first]), unescaped(columns[first + 1]), unescaped(columns[first + 2])};
}

Counters parse_counters(std::string_view text) {
  Counters counters;
  for_each_row(text, ' ', 2,
               [&](const Columns& row) { counters.emplace(row[0], leading_number(row[1])); });
  return counters;
}

std::vector<FunctionProfile> parse_profile_functions(std::string_view text) {
  std::vector<FunctionProfile> functions;
  for_each_row(text, '\t', 10, [&](const Columns& row) {
    functions.push_back({function_in(row, 0), leading_number(row[3]), leading_number(row[4]),
                         leading_number(row[5]), leading_number(row[6]), leading_number(row[7]),
                         leading_number(row[8]), row[9] == "dropped",
                         row.size() > 10 ? leading_number(row[10]) : 0});
  });
  return functions;
}

std::vector<FunctionProfile> parse_profile_others(std::string_view text) {
  std::vector<FunctionProfile> functions;
  for_each_row(text, '\t', 4, [&](const Columns& row) {
    functions.push_back({.function = function_in(row, 0), .cpu = leading_number(row[3])});
  });
  return functions;
}

CallTree parse_profile_paths(std::string_view text) {
  CallTree tree(CallTree::Unit::kNanoseconds);
  std::unordered_map<std::uint64_t, CallTree::Index> nodes;
  for_each_row(text, '\t', 8, [&](const Columns& row) {
    static_assert(CallTree::kRoot == 0, "an unknown parent is the root");
    const CallTree::Index node = tree.child(nodes[leading_number(row[1])], unescaped(row[4]));
    nodes[leading_number(row[0])] = node;
    tree.add(node, leading_number(row[5]), leading_number(row[7]));
  });
  return tree;
}

UntracedFunctions parse_untraced_functions(std::string_view text) {
  UntracedFunctions untraced;
  for_each_row(text, '\t', 6, [&](const Columns& row) {
    (row[3] == "dropped" ? untraced.dropped : untraced.skipped)
        .push_back({function_in(row, 0), leading_number(row[4]), unescaped(row[5])});
  });
  std::ranges::stable_sort(untraced.dropped, std::greater(), &UntracedFunction::calls);
  return untraced;
}

std::vector<ListedFunction> parse_functions(std::string_view text) {
  std::vector<ListedFunction> functions;
  for_each_row(text, '\t', 5, [&](const Columns& row) {
    functions.push_back({function_in(row, 0), leading_number(row[3], 16), std::string(row[4]),
                         row.size() > 5 ? unescaped(row[5]) : ""});
  });
  return functions;
}

std::vector<std::string> parse_stripped_modules(std::string_view text) {
  std::vector<std::string> modules;
  for (std::string_view line : fs::split(text, '\n')) {
    if (fs::skip_prefix(line, "# stripped ")) modules.push_back(unescaped(line));
  }
  return modules;
}

std::vector<FunctionName> parse_available_functions(std::string_view text) {
  std::vector<FunctionName> functions;
  for (const std::string_view line : fs::split(text, '\n')) {
    if (line.empty()) continue;
    const std::size_t bracket = line.ends_with(']') ? line.rfind(" [") : std::string_view::npos;
    FunctionName& function = functions.emplace_back();
    function.symbol = unescaped(line.substr(0, bracket));
    function.name = probes::demangle(function.symbol);
    if (function.name.empty()) function.name = function.symbol;
    if (bracket == std::string_view::npos) continue;
    function.module = unescaped(line.substr(bracket + 2, line.size() - bracket - 3));
  }
  return functions;
}

std::vector<LoggedError> parse_error_log(std::string_view text) {
  constexpr std::string_view kCommandLabel = "  Command: ";
  constexpr std::string_view kErrorLabel = ": error: ";
  std::vector<LoggedError> errors;
  for (std::string_view line : fs::split(text, '\n')) {
    const std::size_t label = line.find(kErrorLabel);
    if (line.starts_with('[') && label != std::string_view::npos) {
      errors.push_back({.time = std::string(fs::cut(line, "]").head),
                        .message = std::string(line.substr(label + kErrorLabel.size())),
                        .command = {}});
    } else if (errors.empty()) {
      continue;
    } else if (fs::skip_prefix(line, kCommandLabel)) {
      errors.back().command = line;
    } else if (fs::trim(line) == "^") {
      errors.back().column = std::max(line.find('^'), kCommandLabel.size()) - kCommandLabel.size();
    }
  }
  return errors;
}

}  // namespace utracefs::cli
