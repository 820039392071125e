#include <utility>

#include "daemon/commands/questions.h"
#include "daemon/format/graph_printer.h"
#include "daemon/format/tables.h"
#include "daemon/parse/calls.h"
#include "daemon/session/function_choice.h"
#include "daemon/session/losses.h"
#include "daemon/session/output_files.h"
#include "daemon/session/source_lines.h"

namespace utracefs::cli {
namespace {

/// Prints each call as a line of JSON, when it ends.
class CallLines final : public CallListener {
 public:
  explicit CallLines(std::string& out) : out_(out) {}

  void leave(const Call& call) override { out_ += json_line(call); }

 private:
  std::string& out_;
};

class GraphQuestion final : public Question {
 public:
  explicit GraphQuestion(const Request& request)
      : request_(request),
        reader_(request.min_time.count() == 0 ? CallReader::Records::kAll
                                              : CallReader::Records::kExitsOnly) {}

  Result<void> begin(Tracefs& files) override {
    UTRACEFS_TRY(choose_functions(files, "set_graph_function", request_.under));
    // The function that starts a graph must be traced itself.
    Words patterns = request_.words;
    if (!patterns.empty())
      patterns.insert(patterns.end(), request_.under.begin(), request_.under.end());
    UTRACEFS_TRY(prepare_function_tracing(files, request_.subject, patterns, request_.overhead));
    UTRACEFS_TRY(outputs_.open(request_.output_files));
    if (request_.lines) source_lines_.start(files);
    title_ = title_of(request_.subject);

    reader_.add_listener(request_.json ? static_cast<CallListener&>(lines_) : printer_);
    if (outputs_.wants_tree()) reader_.add_listener(builder_);
    if (TraceEvents* timeline = outputs_.timeline()) reader_.add_listener(*timeline);

    enlarge_buffer(files);
    const auto threshold = std::chrono::ceil<std::chrono::microseconds>(request_.min_time);
    UTRACEFS_TRY(files.write("tracing_thresh", std::to_string(threshold.count())));
    UTRACEFS_TRY(files.write("max_graph_depth", std::to_string(request_.depth)));
    return files.write("current_tracer", "function_graph");
  }

  std::string stream() const override { return "utracefs/call_pipe"; }

  void read(std::string_view line, std::string& out) override {
    reader_.read(request_.lines ? source_lines_.with_functions(line, SourceLines::kInCallPipe)
                                : line);
    out += text_;
    text_.clear();
  }

  void rest(std::string& out) override {
    reader_.pause();
    out += std::exchange(text_, {});
  }

  Result<void> keep_up(Tracefs& /*files*/) override { return outputs_.flush(); }
  Result<void> end(Tracefs& files) override { return stop_function_graph(files); }

  Result<void> answer(Tracefs& files, std::string& out) override {
    reader_.finish();
    out += text_;
    const auto untraced = take_untraced(files);
    UTRACEFS_TRY(untraced);
    if (!untraced->dropped.empty()) {
      out += request_.json ? json_line(*untraced) : dropped_list(untraced->dropped);
    }
    return outputs_.finish(tree_, title_);
  }

 private:
  const Request& request_;
  std::string title_;
  std::string text_;
  GraphPrinter printer_{text_};
  CallLines lines_{text_};
  CallTree tree_{CallTree::Unit::kNanoseconds};
  CallTreeBuilder builder_{tree_};
  OutputFiles outputs_;
  CallReader reader_;
  SourceLines source_lines_;
};

}  // namespace

int graph(const Request& request) {
  GraphQuestion question(request);
  return ask(question, request.subject);
}

}  // namespace utracefs::cli
