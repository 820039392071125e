#include <fcntl.h>
#include <fmt/core.h>

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "daemon/commands/questions.h"
#include "daemon/format/tables.h"
#include "daemon/format/text.h"
#include "daemon/parse/records.h"
#include "daemon/report.h"
#include "daemon/session/defined_probe.h"
#include "daemon/session/losses.h"
#include "daemon/session/output_files.h"
#include "daemon/session/source_lines.h"

namespace utracefs::cli {
namespace {

std::vector<DefinedProbe> probes_for(const Words& texts) {
  std::vector<DefinedProbe> defined;
  std::set<std::string> names;
  for (const std::string& text : texts) {
    const ProbeText probe = parse_probe_text(text);
    std::string name = probe.event_name();
    for (int copy = 2; !names.insert(name).second; ++copy) {
      name = fmt::format("{}_{}", probe.event_name(), copy);
    }
    defined.emplace_back(probe, name);
  }
  return defined;
}

/// What both ways of tracing do first.
Result<void> define_all(Tracefs& files, const std::vector<DefinedProbe>& defined,
                        std::optional<double> overhead) {
  if (overhead) UTRACEFS_TRY(files.write("utracefs/overhead", fmt::format("{}", *overhead)));
  UTRACEFS_TRY(files.write("utracefs/escape_strings", "1"));
  for (const DefinedProbe& probe : defined) UTRACEFS_TRY(probe.define(files));
  const auto sites = files.read("utracefs/list");
  UTRACEFS_TRY(sites);
  for (const DefinedProbe& probe : defined) probe.report_gaps(files, *sites);

  // The functions that a pattern had to skip are listed under the bare group.
  const std::string group = fmt::format("{}/", DefinedProbe::kGroup);
  std::uint64_t skipped = 0;
  for_each_row(*sites, ' ', 6, [&](const Columns& row) { skipped += row[5] == group ? 1 : 0; });
  report_count(skipped, "function", "skipped; `utracefs list` says why");
  return {};
}

Result<void> report_dropped_probes(const Tracefs& files) {
  const auto text = files.read("utracefs/untraced_functions");
  UTRACEFS_TRY(text);
  for (const UntracedFunction& row : parse_untraced_functions(*text).dropped) {
    report(fmt::format("dropped {} after {}, to keep the overhead budget",
                       displayable(row.function.name), count_text(row.calls, "hit")));
  }
  return {};
}

class RecordsQuestion final : public Question {
 public:
  explicit RecordsQuestion(const Request& request)
      : request_(request), probes_(probes_for(request.words)) {}

  Result<void> begin(Tracefs& files) override {
    UTRACEFS_TRY(define_all(files, probes_, request_.overhead));
    for (const DefinedProbe& probe : probes_) UTRACEFS_TRY(probe.set_filter(files));
    UTRACEFS_TRY(outputs_.open(request_.output_files));
    enlarge_buffer(files);
    if (request_.stack || outputs_.wants_tree())
      UTRACEFS_TRY(files.write("options/stacktrace", "1"));
    if (request_.json || outputs_.timeline() != nullptr) {
      UTRACEFS_TRY(files.write("options/record-tgid", "1"));
    }
    if (request_.lines) {
      lines_.start(files);
      UTRACEFS_TRY(files.write("options/sym-offset", "1"));
    }
    title_ = title_of(request_.subject);
    return files.write(fmt::format("events/{}/enable", DefinedProbe::kGroup), "1");
  }

  std::string stream() const override { return "trace_pipe"; }

  void read(std::string_view line, std::string& out) override {
    if (is_loss_mark(line)) return;
    const std::string placed = request_.lines ? lines_.with_frames(line) : "";
    if (request_.lines) line = placed;
    if (!request_.json) out.append(readable_record(line)) += '\n';
    if (request_.json || !request_.output_files.empty()) reader_.read(line);
    out += std::exchange(json_, {});
  }

  void rest(std::string& out) override {
    reader_.flush();
    out += std::exchange(json_, {});
  }

  Result<void> keep_up(Tracefs& /*files*/) override { return outputs_.flush(); }
  Result<void> end(Tracefs& files) override { return files.write("events/enable", "0"); }

  Result<void> answer(Tracefs& files, std::string& /*out*/) override {
    UTRACEFS_TRY(report_dropped_probes(files));
    return outputs_.finish(stacks_, title_);
  }

 private:
  void take(const TraceRecord& record) {
    if (request_.json) json_ += json_line(record);
    if (TraceEvents* timeline = outputs_.timeline()) timeline->add(record);
    if (!outputs_.wants_tree()) return;
    CallTree::Index node = CallTree::kRoot;
    for (auto frame = record.stack.rbegin(); frame != record.stack.rend(); ++frame) {
      node = stacks_.child(node, *frame);
    }
    // A return probe's stack starts in the caller.
    if (record.stack.empty() || !record.caller.empty()) node = stacks_.child(node, record.function);
    stacks_.add(node, 1, 1);
  }

  const Request& request_;
  std::vector<DefinedProbe> probes_;
  std::string title_;
  OutputFiles outputs_;
  CallTree stacks_{CallTree::Unit::kHits};
  std::string json_;
  SourceLines lines_;
  RecordReader reader_{[this](const TraceRecord& record) { take(record); }};
};

class HistogramQuestion final : public Question {
 public:
  explicit HistogramQuestion(const Request& request)
      : request_(request), probes_(probes_for(request.words)) {}

  Result<void> begin(Tracefs& files) override {
    UTRACEFS_TRY(define_all(files, probes_, request_.overhead));
    for (const DefinedProbe& probe : probes_) {
      UTRACEFS_TRY(probe.add_histogram(files, request_.histogram_keys, request_.stack));
    }
    return {};
  }

  Result<void> answer(Tracefs& files, std::string& out) override {
    UTRACEFS_TRY(report_dropped_probes(files));
    SourceLines lines;
    if (request_.lines) lines.start(files);
    for (const DefinedProbe& probe : probes_) {
      const auto text = files.read(probe.file("hist"));
      UTRACEFS_TRY(text);
      // The output may have to wait for a pager, and the target is not to pay meanwhile.
      UTRACEFS_TRY(files.open(probe.file("trigger"), O_WRONLY | O_TRUNC));
      HistogramTable table = parse_histogram(lines.with_frames(*text));
      table.event = probe.event();
      const Words typed = split(request_.histogram_keys, ", ");
      if (typed.size() == table.keys.size()) table.keys = typed;
      if (!request_.json && &probe != &probes_.front()) out += '\n';
      out += request_.json ? json_line(table) : bar_chart(table);
      report_count(table.dropped, "hit", "left out: the histogram is full; try KEY.log2");
    }
    return {};
  }

 private:
  const Request& request_;
  std::vector<DefinedProbe> probes_;
};

}  // namespace

int trace(const Request& request) {
  if (request.histogram_keys.empty()) {
    RecordsQuestion question(request);
    return ask(question, request.subject);
  }
  HistogramQuestion question(request);
  return ask(question, request.subject);
}

}  // namespace utracefs::cli
