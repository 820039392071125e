#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "daemon/commands/list_source.h"
#include "daemon/commands/questions.h"
#include "daemon/format/json.h"
#include "daemon/format/tables.h"
#include "daemon/format/text.h"
#include "daemon/report.h"
#include "daemon/session/function_choice.h"
#include "daemon/session/losses.h"
#include "daemon/session/names.h"
#include "daemon/system/files.h"
#include "probes/base/text.h"

namespace utracefs::cli {
namespace {

class ListQuestion final : public Question {
 public:
  /// `file` is an absolute path, or empty for the subject's modules.
  ListQuestion(std::string file, const Words& patterns, bool json)
      : file_(std::move(file)), patterns_(patterns), json_(json) {}

  bool watches() const override { return false; }

  Result<void> begin(Tracefs& files) override {
    if (patterns_.empty()) {
      const auto text = file_.empty() ? files.read(kFile) : files.query(kFile, file_);
      UTRACEFS_TRY(text);
      add(*text);
    }
    for (const std::string& pattern : patterns_) {
      UTRACEFS_TRY(add_matches(files, parse_location_text(pattern)));
    }
    return {};
  }

  Result<void> answer(Tracefs& /*files*/, std::string& out) override {
    std::ranges::stable_sort(functions_, {}, [](const ListedFunction& row) {
      return std::tie(row.function.module, row.function.name);
    });
    out += json_ ? json_line(functions_) : function_list(functions_);
    report_count(std::ranges::count(functions_, "refused", &ListedFunction::state), "function",
                 fmt::format("of {} cannot be probed", count_text(functions_.size())));
    return {};
  }

 private:
  static constexpr const char* kFile = "utracefs/functions";

  Result<void> add_matches(Tracefs& files, const LocationText& pattern) {
    std::string where = file_.empty() ? listed_module(files, pattern.module) : file_;
    if (where.empty()) where = "*";
    const auto text = files.query(kFile, where + '\t' + pattern.glob());
    if (!text && file_.empty() && !files.refusal().message.empty()) {
      return mistake(text.error().message, pattern.text(), 0, "To list a file, give its path.");
    }
    UTRACEFS_TRY(text);
    if (add(*text)) return {};

    const auto everything = files.query(kFile, where);
    UTRACEFS_TRY(everything);
    std::vector<FunctionName> candidates;
    for (ListedFunction& row : parse_functions(*everything)) {
      candidates.push_back(std::move(row.function));
    }
    return unknown_name(pattern, pattern.text(), candidates);
  }

  /// Returns whether the listing has any function.
  bool add(const std::string& listing) {
    std::vector<ListedFunction> rows = parse_functions(listing);
    if (patterns_.empty() || rows.empty()) report_stripped(listing);
    for (ListedFunction& row : rows) {
      if (seen_.emplace(row.function.module + ':' + row.function.symbol, row.offset).second) {
        functions_.push_back(std::move(row));
      }
    }
    return !rows.empty();
  }

  std::string file_;
  Words patterns_;
  bool json_;
  std::vector<ListedFunction> functions_;
  std::set<std::pair<std::string, std::uint64_t>> seen_;
};

bool is_library(const std::string& path) {
  const std::string_view name = base_name(path);
  return exists(path) && (name.ends_with(".so") || name.find(".so.") != std::string_view::npos);
}

/// Takes the file that the request names out of it: `FILE`, `FILE:PATTERN` or `-- LIBRARY`.
std::string take_file(Request& request) {
  Words& program = request.subject.program;
  if (!program.empty())
    return is_library(program.front()) ? std::exchange(program, {}).front() : "";
  if (request.subject.pid != 0) return {};
  for (auto word = request.words.begin(); word != request.words.end(); ++word) {
    std::string file = *word;
    if (exists(file)) {
      request.words.erase(word);
      return file;
    }
    file = parse_location_text(*word).module;
    if (!file.empty() && exists(file)) return file;
  }
  return {};
}

}  // namespace

int list(const Request& request) {
  Request rest = request;
  std::string file = take_file(rest);
  if (!file.empty()) {
    const auto path = canonical_path(file);
    if (!path) return fail(path.error(), kSetUpFailed);
    file = *path;
  } else if (rest.subject.pid == 0 && rest.subject.program.empty()) {
    const std::string given = rest.words.empty() ? "" : "there is no file " + rest.words[0] + "; ";
    return fail({EINVAL, displayable(given) + "give a FILE, -p PID or -- CMD"}, kBadUsage);
  }
  if (!rest.topic.empty()) return list_source(rest, file);
  ListQuestion question(file, rest.words, rest.json);
  return ask(question, rest.subject);
}

}  // namespace utracefs::cli
