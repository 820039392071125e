#include "daemon/session/function_choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/format/text.h"
#include "daemon/parse/probe_text.h"
#include "daemon/report.h"
#include "daemon/session/losses.h"
#include "daemon/session/names.h"

namespace utracefs::cli {
namespace {

constexpr double kDefaultOverhead = 5;
constexpr const char* kFunctionsFile = "utracefs/functions";

Result<void> check_pattern(Tracefs& files, const LocationText& pattern) {
  if (!pattern.suffix.empty() || pattern.name.empty()) {
    return mistake("only whole functions can be chosen here: NAME, PATTERN or MODULE:PATTERN",
                   pattern.text(), pattern.text().size() - pattern.suffix.size());
  }
  if (pattern.module == "*") return {};
  std::vector<FunctionName> candidates;
  if (pattern.module.empty()) {
    auto all = candidates_for(files, pattern);
    UTRACEFS_TRY(all);
    candidates = *std::move(all);
  } else if (const auto listing =
                 files.query(kFunctionsFile, listed_module(files, pattern.module))) {
    for (ListedFunction& row : parse_functions(*listing)) {
      candidates.push_back(std::move(row.function));
    }
  }
  const auto is_meant = [&](const FunctionName& function) { return stands_for(pattern, function); };
  if (std::ranges::any_of(candidates, is_meant)) return {};
  if (pattern.module.empty() || !candidates.empty()) {
    return unknown_name(pattern, pattern.text(), candidates);
  }
  report_waiting(files, pattern);
  return {};
}

}  // namespace

Result<void> choose_functions(Tracefs& files, const std::string& file, const Words& patterns) {
  for (const std::string& text : patterns) {
    const LocationText pattern = parse_location_text(text);
    UTRACEFS_TRY(check_pattern(files, pattern));
    const std::string module = pattern.module.empty() ? "*" : listed_module(files, pattern.module);
    const Result<void> written = files.write(file, pattern.glob() + ":mod:" + module);
    if (!written) return mistake(written.error().message, text, 0);
  }
  return {};
}

Result<void> prepare_function_tracing(Tracefs& files, const Subject& subject, const Words& patterns,
                                      std::optional<double> overhead) {
  UTRACEFS_TRY(choose_functions(files, "set_ftrace_filter", patterns));
  if (patterns.empty()) {
    const auto listing = files.read(kFunctionsFile);
    UTRACEFS_TRY(listing);
    report_stripped(*listing);
  }
  const double percent = overhead.value_or(subject.pid != 0 ? kDefaultOverhead : 0);
  // A process that was running already may be serving someone, and must never wait for us.
  if (percent == 0 && subject.pid == 0) UTRACEFS_TRY(files.write("utracefs/wait_when_full", "1"));
  return files.write("utracefs/overhead", fmt::format("{}", percent));
}

Result<void> stop_function_graph(Tracefs& files) {
  // Setting the tracer to nop would empty the buffer.
  UTRACEFS_TRY(files.write("tracing_on", "0"));
  return files.write("set_ftrace_notrace", "*:mod:*");
}

void report_stripped(std::string_view listing) {
  for (const std::string& module : parse_stripped_modules(listing)) {
    report(fmt::format(
        "{} is stripped, so only its exported functions are known; to see the others, install its "
        "debug symbols (on Debian, its -dbgsym package)",
        displayable(module)));
  }
}

Result<UntracedFunctions> take_untraced(const Tracefs& files) {
  const auto text = files.read("utracefs/untraced_functions");
  UTRACEFS_TRY(text);
  UntracedFunctions untraced = parse_untraced_functions(*text);
  report_count(untraced.dropped.size(), "function",
               "dropped to keep the overhead budget; --overhead 0 keeps all");
  constexpr std::size_t kMostNamed = 3;
  if (untraced.skipped.size() > kMostNamed) {
    report_count(untraced.skipped.size(), "function", "skipped; `utracefs list` says why");
    return untraced;
  }
  for (const UntracedFunction& row : untraced.skipped) {
    if (row.function.symbol == "_start") continue;  // it is not called, so no call is missing
    report(fmt::format("skipped {}: {}", displayable(row.function.name), displayable(row.reason)));
  }
  return untraced;
}

}  // namespace utracefs::cli
