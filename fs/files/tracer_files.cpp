#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/text/file_value.h"
#include "fs/text/scan.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

class CurrentTracerFile final : public TextFile {
 public:
  CurrentTracerFile(Instance& instance, FunctionTracing& tracing)
      : instance_(instance), tracing_(tracing) {}

  bool writes_may_wait() const override { return true; }

  Job<Result<std::string>> read(Request& /*request*/) override {
    return finished_read(fmt::format("{}\n", tracer_name(instance_.tracer())));
  }

  Job<Result<void>> write(Request& request, std::string_view text) override {
    const auto* name = std::ranges::find(kTracerNames, trim(text));
    if (name == kTracerNames.end()) {
      return refuse(EINVAL, "The tracers are function_graph, function and nop");
    }
    const auto kind = static_cast<TracerKind>(name - kTracerNames.begin());
    if (kind != instance_.tracer() && !instance_.open_pipes.empty()) {
      return refuse(EBUSY, "The tracer cannot change while trace_pipe is open");
    }
    return tracing_.set_tracer(request, instance_, kind);
  }

 private:
  Job<Result<void>> refuse(int code, const char* reason) {
    instance_.error_log().add(reason);
    return finished(Error{code, {}});
  }

  Instance& instance_;
  FunctionTracing& tracing_;
};

/// `max_graph_depth`, or `tracing_thresh`, whose `unit` is a microsecond.
class GraphLimitFile final : public SettledFile {
 public:
  GraphLimitFile(std::uint64_t& value, std::uint64_t unit, DrainAccess& drain)
      : SettledFile(drain, Reading::kAtOnce), value_(value), unit_(unit) {}

 private:
  std::string show() override { return fmt::format("{}\n", value_ / unit_); }

  Result<void> change(std::string_view text) override {
    const Result<std::uint64_t> number = parse_file_number(text);
    UTRACEFS_TRY(number);
    if (*number > ~std::uint64_t{0} / unit_) return Error{ERANGE, {}};
    value_ = *number * unit_;
    return {};
  }

  std::uint64_t& value_;
  std::uint64_t unit_;
};

/// Each function that is armed for a tracer or a command, and how many of those use it.
Job<Result<std::string>> read_enabled_functions(Request& request, const TapSet& taps) {
  using Use = std::pair<std::shared_ptr<const Function>, std::size_t>;
  std::vector<Use> uses;
  taps.for_each([&](const std::shared_ptr<Tap>& tap, const std::vector<Tap::User>& users) {
    const auto count = static_cast<std::size_t>(std::ranges::count_if(
        users, [](const auto& user) { return user.traces || user.listener; }));
    if (count == 0) return;
    if (uses.empty() || uses.back().first->address != tap->function->address) {
      uses.emplace_back(tap->function, 0);
    }
    uses.back().second += count;
  });
  return lines_of(request, std::move(uses), [](const Use& use) {
    const Function& function = *use.first;
    return fmt::format("{}{} ({})\n", printable(function.names[0].symbol),
                       function.is_in_executable ? "" : " [" + printable(function.module) + ']',
                       use.second);
  });
}

}  // namespace

void add_tracer_files(Layout& layout, const FunctionServices& services) {
  FunctionTracing& tracing = services.tracing;
  layout.instance.add_report("available_tracers", constant_text("function_graph function nop\n"));
  layout.instance.add<CurrentTracerFile>("current_tracer", std::ref(tracing));
  layout.root.add<GraphLimitFile>("max_graph_depth", std::ref(tracing.limits->max_depth), 1U,
                                  std::ref(services.drain));
  layout.root.add<GraphLimitFile>("tracing_thresh", std::ref(tracing.limits->threshold), 1000U,
                                  std::ref(services.drain));
  layout.root.add_report("enabled_functions", [&tracing](Request& request) {
    return read_enabled_functions(request, tracing.taps());
  });
  layout.readme += R"(
  current_tracer	- nop, function or function_graph
  set_ftrace_filter	- the functions to trace. If empty, those of each executable
	     accepts: func_full_name or glob-matching-pattern
	     modules: <glob>:mod:<module-glob>, which also waits for later programs
	    triggers: <function>:<trigger>[:count]
	     trigger: traceon, traceoff, stacktrace, snapshot,
		      enable_event:<system>:<event>, disable_event:<system>:<event>
  set_ftrace_notrace	- the functions never to trace
  set_ftrace_pid	- the only threads to trace functions in
  set_graph_function	- show only the calls under these functions (function_graph)
  set_graph_notrace	- hide these functions and the calls under them (function_graph)
  max_graph_depth	- how deep the graph goes (0 is unlimited)
  function_profile_enabled - count and time calls, for trace_stat/ and utracefs/profile_*
)";
}

}  // namespace utracefs::fs
