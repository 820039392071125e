#include "daemon/session/names.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "daemon/format/text.h"
#include "daemon/report.h"
#include "daemon/session/question.h"
#include "probes/elf/demangle.h"
#include "probes/engine/modules/nearest_names.h"

namespace utracefs::cli {
namespace {

Result<std::vector<FunctionName>> all_functions(const Tracefs& files) {
  const auto text = files.read("available_filter_functions");
  UTRACEFS_TRY(text);
  return parse_available_functions(*text);
}

/// "a, b, c", or "".
std::string nearest_to(std::string_view wanted, const std::set<std::string>& names) {
  const std::vector<std::string_view> views(names.begin(), names.end());
  return displayable(fmt::to_string(fmt::join(probes::nearest_names(wanted, views), ", ")));
}

}  // namespace

Error mistake(std::string_view message, std::string_view text, std::size_t column,
              std::string_view advice) {
  const std::size_t indent = displayable(text.substr(0, column)).size();
  std::string shown = fmt::format("{}\n  {}\n  {:{}}^", message, displayable(text), "", indent);
  if (!advice.empty()) shown.append("\n  ").append(advice);
  return {kMistake, shown};
}

Result<std::vector<FunctionName>> candidates_for(const Tracefs& files,
                                                 const LocationText& location) {
  auto functions = all_functions(files);
  if (!functions || location.module.empty()) return functions;
  // A name that is no library's is an executable's.
  std::string module = location.module.substr(0, location.module.find(".so"));
  if (std::ranges::count(*functions, module, &FunctionName::module) == 0) module.clear();
  std::erase_if(*functions, [&](const FunctionName& other) { return other.module != module; });
  return functions;
}

std::string listed_module(const Tracefs& files, const std::string& module) {
  constexpr std::size_t kCommLength = 15;
  std::string listed = module;
  const auto targets = files.read("utracefs/targets");
  if (!targets) return listed;
  for_each_row(*targets, ' ', 3, [&](const Columns& row) {
    if (row[1] != module.substr(0, kCommLength)) return;
    std::error_code error;
    const auto file = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", row[0]), error);
    const std::string name = file.filename();
    if (!error) listed = name.substr(0, name.rfind(" (deleted)"));
  });
  return listed;
}

bool stands_for(const LocationText& location, const FunctionName& function) {
  const std::string glob = location.glob();
  const auto matches = [&](const std::string& name) {
    return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  return matches(function.symbol) || matches(function.name) ||
         matches(probes::qualified_name(function.name));
}

Error unknown_name(const LocationText& location, std::string_view text,
                   const std::vector<FunctionName>& candidates) {
  const bool has_parameters = location.name.ends_with(')');
  std::set<std::string> names;
  for (const FunctionName& function : candidates) {
    names.insert(has_parameters ? function.name : probes::qualified_name(function.name));
  }
  std::string wanted = location.name;
  if (location.is_pattern()) std::erase(wanted, '*');

  std::string advice = nearest_to(wanted, names);
  if (!advice.empty()) {
    advice.insert(0, "The nearest names: ");
  } else if (location.module.empty()) {
    advice = "For a library or a program that is loaded later, write MODULE:NAME.";
  } else {
    advice =
        fmt::format("`utracefs list '{}:*'` shows its functions.", displayable(location.module));
  }
  const std::string where = location.module.empty() ? "" : " of " + displayable(location.module);
  const char* verb = location.is_pattern() ? "matches" : "is called";
  return mistake(fmt::format("no function{} {} {}", where, verb, displayable(location.name)), text,
                 location.name_column(), advice);
}

void report_waiting(const Tracefs& files, const LocationText& location) {
  std::set<std::string> modules;
  if (const auto functions = all_functions(files)) {
    for (const FunctionName& function : *functions) modules.insert(function.module);
  }
  modules.erase("");
  const std::string nearest = nearest_to(location.module, modules);
  report(fmt::format("{} is not loaded, so {} waits for it{}", displayable(location.module),
                     displayable(location.name),
                     nearest.empty() ? "" : "; the nearest that are: " + nearest));
}

}  // namespace utracefs::cli
