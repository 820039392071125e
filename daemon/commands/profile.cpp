#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "daemon/commands/questions.h"
#include "daemon/format/tables.h"
#include "daemon/parse/calls.h"
#include "daemon/report.h"
#include "daemon/session/function_choice.h"
#include "daemon/session/losses.h"
#include "daemon/session/output_files.h"
#include "daemon/session/source_lines.h"
#include "daemon/session/time_split.h"

namespace utracefs::cli {
namespace {

constexpr std::size_t kRowsOnTerminal = 25;
/// A prime, so that samples do not fall in step with the program's timers.
constexpr const char* kSampleRate = "1999";
/// Fewer say too little to order the table by.
constexpr std::uint64_t kLeastSamples = 100;

Result<void> order_by_samples(const Tracefs& files, Profile& profile) {
  if (profile.counters["samples"] < kLeastSamples) {
    std::erase_if(profile.functions, [](const FunctionProfile& row) { return row.calls == 0; });
    return {};
  }
  const auto others = files.read("utracefs/profile_others");
  UTRACEFS_TRY(others);
  profile.others = parse_profile_others(*others);
  profile.user_time = profile.counters["user_time"];
  profile.cpu_time = std::max(profile.counters["cpu_time"], profile.user_time);
  std::ranges::stable_sort(profile.functions, std::greater(), &FunctionProfile::cpu);
  return {};
}

Result<Profile> read_profile(const Tracefs& files, SourceLines& lines) {
  const auto functions = files.read("utracefs/profile_functions");
  UTRACEFS_TRY(functions);
  const auto counters = files.read("utracefs/profile_stats");
  UTRACEFS_TRY(counters);
  auto untraced = take_untraced(files);
  UTRACEFS_TRY(untraced);
  Profile profile{
      parse_profile_functions(lines.with_functions(*functions, SourceLines::kInProfileFunctions)),
      *std::move(untraced), parse_counters(*counters)};
  UTRACEFS_TRY(order_by_samples(files, profile));
  return profile;
}

class ProfileQuestion final : public Question {
 public:
  explicit ProfileQuestion(const Request& request) : request_(request) {}

  Result<void> begin(Tracefs& files) override {
    UTRACEFS_TRY(
        prepare_function_tracing(files, request_.subject, request_.words, request_.overhead));
    UTRACEFS_TRY(outputs_.open(request_.output_files));
    title_ = title_of(request_.subject);
    // The profile keeps sums, so a timeline needs the graph tracer beside it.
    if (TraceEvents* timeline = outputs_.timeline()) {
      reader_.add_listener(*timeline);
      enlarge_buffer(files);
      UTRACEFS_TRY(files.write("current_tracer", "function_graph"));
      has_graph_ = true;
    }
    // Probes alone cannot place a function that is dropped, or a call that was in flight.
    if (request_.subject.pid != 0 || request_.overhead.value_or(0) != 0) {
      if (const auto sampling = files.write("utracefs/profile_sample_rate", kSampleRate);
          !sampling) {
        report(fmt::format("the table will have no CPU% ({})", sampling.error().message));
      }
    }
    return files.write("function_profile_enabled", "1");
  }

  std::string stream() const override { return has_graph_ ? "utracefs/call_pipe" : ""; }
  void read(std::string_view line, std::string& /*out*/) override { reader_.read(line); }

  Result<void> keep_up(Tracefs& files) override {
    if (has_graph_ && outputs_.timeline()->is_full()) {
      has_graph_ = false;
      UTRACEFS_TRY(files.write("tracing_on", "0"));
    }
    return outputs_.flush();
  }

  Result<void> end(Tracefs& files) override {
    UTRACEFS_TRY(files.write("function_profile_enabled", "0"));
    return outputs_.timeline() != nullptr ? stop_function_graph(files) : Result<void>();
  }

  Result<void> answer(Tracefs& files, std::string& out) override {
    reader_.finish();
    SourceLines lines;
    if (request_.lines) lines.start(files);
    auto profile = read_profile(files, lines);
    UTRACEFS_TRY(profile);
    if (request_.subject.kernel) UTRACEFS_TRY(split_times(files, *profile));
    out += request_.json ? json_line(*profile) : table_of(*profile);
    report_count(profile->counters["truncated"], "call",
                 "counted without their callers: there are too many different call paths");
    report_count(profile->counters["unfollowed"], "call",
                 "counted but not timed: their returns could not be followed");
    report_count(profile->counters["unsampled_threads"], "thread", "not sampled, and not in CPU%");
    if (profile->counters["lost"] != 0) {
      report(
          "the counts are too low, since hits were lost; trace fewer functions, or give "
          "--overhead");
    }
    if (profile->functions.empty()) report("none of the functions was called");

    const auto paths = outputs_.wants_tree() ? files.read("utracefs/profile_paths") : std::string();
    UTRACEFS_TRY(paths);
    return outputs_.finish(
        parse_profile_paths(lines.with_functions(*paths, SourceLines::kInProfilePaths)), title_);
  }

 private:
  std::string table_of(const Profile& profile) const {
    const bool is_terminal = ::isatty(STDOUT_FILENO) != 0;
    std::size_t rows = request_.top.value_or(is_terminal ? kRowsOnTerminal : 0);
    if (rows == 0 || rows > profile.functions.size()) rows = profile.functions.size();
    std::string text = profile_table(profile, rows);
    if (rows < profile.functions.size()) {
      text += fmt::format("# And {} more; --top 0 shows all.\n", profile.functions.size() - rows);
    }
    text += cpu_summary(profile);
    // On a terminal a long list would push the table out of sight.
    const std::string dropped = dropped_list(profile.untraced.dropped);
    return is_terminal ? dropped + text : text + dropped;
  }

  const Request& request_;
  std::string title_;
  OutputFiles outputs_;
  CallReader reader_;
  bool has_graph_ = false;
};

}  // namespace

int profile(const Request& request) {
  ProfileQuestion question(request);
  return ask(question, request.subject);
}

}  // namespace utracefs::cli
