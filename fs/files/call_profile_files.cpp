#include <fmt/core.h>

#include <charconv>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/function/profile_report.h"
#include "fs/probe/probe_definition.h"
#include "fs/text/file_value.h"
#include "fs/text/scan.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

class ProfilingFile final : public TextFile {
 public:
  explicit ProfilingFile(FunctionTracing& tracing) : tracing_(tracing) {}

  bool writes_may_wait() const override { return true; }
  Job<Result<std::string>> read(Request& /*request*/) override {
    return finished_read(switch_text(tracing_.profiler().is_on()));
  }
  Job<Result<void>> write(Request& request, std::string_view text) override {
    const Result<std::uint64_t> number = parse_file_number(text);
    return number ? tracing_.set_profiling(request, *number != 0) : finished(number.error());
  }

 private:
  FunctionTracing& tracing_;
};

class OverheadFile final : public TextFile {
 public:
  OverheadFile(FunctionTracing& tracing, ErrorLog& log) : tracing_(tracing), log_(log) {}

  Job<Result<std::string>> read(Request& /*request*/) override {
    return finished_read(fmt::format("{}\n", tracing_.overhead().percent()));
  }

  Job<Result<void>> write(Request& /*request*/, std::string_view text) override {
    text = trim(text);
    double percent = -1;
    const bool is_number =
        std::from_chars(text.begin(), text.end(), percent, std::chars_format::fixed).ptr ==
        text.end();
    if (!is_number || !(percent >= 0 && percent <= 100) || text.starts_with('-')) {
      log_.add("The overhead is a percentage from 0 to 100, such as 5 or 0.5. 0 means no budget");
      return finished(Error{});
    }
    tracing_.set_overhead(percent);
    return finished();
  }

 private:
  FunctionTracing& tracing_;
  ErrorLog& log_;
};

class SampleRateFile final : public TextFile {
 public:
  SampleRateFile(Profiler& profiler, ErrorLog& log) : profiler_(profiler), log_(log) {}

  Job<Result<std::string>> read(Request& /*request*/) override {
    return finished_read(fmt::format("{}\n", profiler_.sample_rate()));
  }

  Job<Result<void>> write(Request& /*request*/, std::string_view text) override {
    const Result<std::uint64_t> rate = parse_file_number(text);
    if (!rate || *rate > CpuSampler::kMaxRate) {
      log_.add(fmt::format("The rate is from 0 to {} samples a second", CpuSampler::kMaxRate));
      return finished(Error{});
    }
    if (const Result<void> allowed = *rate != 0 ? CpuSampler::check() : Result<void>(); !allowed) {
      log_.add(allowed.error().message);
      return finished(allowed.error());
    }
    profiler_.set_sample_rate(static_cast<std::uint32_t>(*rate));
    return finished();
  }

 private:
  Profiler& profiler_;
  ErrorLog& log_;
};

using ProfileReport = std::function<std::string(const ProfileSums&)>;

/// Prints a copy of the profile on a worker thread.
Job<Result<std::string>> read_call_profile(Request& request, FunctionServices services,
                                           ProfileReport report) {
  services.tracing.profiler().sample();
  Result<DrainLock::Guard> guard = co_await services.drain.settle(request);
  if (!guard) co_return guard.error();
  const auto sums = std::make_shared<const ProfileSums>(services.tracing.profiler().sums());
  guard->unlock();
  const std::function<Result<std::string>()> print = [sums, report] { return report(*sums); };
  co_return co_await request.offload(print, &services.printers);
}

std::string untraced_function_lines(FunctionTracing& tracing) {
  tracing.profiler().catch_up();
  std::string text = "# MODULE\tSYMBOL\tNAME\tSTATE\tCALLS\tREASON\n";
  for (const auto& [address, tap] : tracing.overhead().dropped()) {
    text += fmt::format("{}\tdropped\t{}\tcalled too often for the overhead budget\n",
                        tap->function->columns(), tap->calls);
  }
  for (const auto& [probe, dropped] : tracing.overhead().dropped_probes()) {
    const std::shared_ptr<const ProbeDefinition> definition = dropped.definition.lock();
    if (!definition) continue;
    const std::string location = printable(definition->location());
    text += fmt::format(
        "\t{0}\t{0}\tdropped\t{1}\tthe event {2} is hit too often for the overhead budget\n",
        location, definition->hits, definition->event().name());
  }
  for (const auto& [address, refusal] : tracing.taps().refusals()) {
    text +=
        fmt::format("{}\tskipped\t0\t{}\n", refusal.function->columns(), printable(refusal.reason));
  }
  return text;
}

class TraceStatDirectory final : public Directory {
 public:
  explicit TraceStatDirectory(const FunctionServices& services) : services_(services) {}

  std::unique_ptr<Node> find(std::string_view name) override {
    const std::vector<Entry> entries = list();
    const auto entry = std::ranges::find(entries, name, &Entry::name);
    if (entry == entries.end()) return nullptr;
    const auto cpu = static_cast<std::uint32_t>(entry - entries.begin());
    return std::make_unique<ReportFile<>>([cpu, services = services_](Request& request) {
      return read_call_profile(request, services,
                               [cpu, least = services.tracing.limits->threshold](const auto& sums) {
                                 return trace_stat_lines(sums, cpu, least);
                               });
    });
  }

  std::vector<Entry> list() override {
    std::vector<Entry> entries(probes::cpu_count());
    for (std::size_t cpu = 0; cpu < entries.size(); ++cpu) {
      entries[cpu].name = fmt::format("function{}", cpu);
    }
    return entries;
  }

 private:
  FunctionServices services_;
};

}  // namespace

void add_call_profile_files(Layout& layout, ErrorLog& log, const FunctionServices& services) {
  FunctionTracing& tracing = services.tracing;
  layout.root.add<ProfilingFile>("function_profile_enabled", std::ref(tracing));
  layout.root.add<TraceStatDirectory>("trace_stat", services);

  layout.own.add_report("profile_functions", [services](Request& request) {
    std::unordered_set<std::uint64_t> dropped;
    for (const auto& [address, tap] : services.tracing.overhead().dropped())
      dropped.insert(address);
    return read_call_profile(request, services, [dropped](const ProfileSums& sums) {
      return profile_function_lines(sums, dropped);
    });
  });
  layout.own.add_report("profile_paths", [services](Request& request) {
    return read_call_profile(request, services, profile_path_lines);
  });
  layout.own.add_report("profile_others", [services](Request& request) {
    return read_call_profile(request, services, profile_sample_lines);
  });
  layout.own.add<SampleRateFile>("profile_sample_rate", std::ref(tracing.profiler()),
                                 std::ref(log));
  layout.own.add_report("profile_stats", [&tracing, &drain = services.drain](Request& request) {
    return read_settled(request, drain, [&tracing] {
      return profile_count_lines(tracing.profiler().sums()) +
             fmt::format("dropped {}\nskipped {}\n", tracing.overhead().dropped().size(),
                         tracing.taps().refusals().size());
    });
  });

  layout.own.add<OverheadFile>("overhead", std::ref(tracing), std::ref(log));
  layout.own.add_report("untraced_functions", [&tracing,
                                               &drain = services.drain](Request& request) {
    return read_settled(request, drain, [&tracing] { return untraced_function_lines(tracing); });
  });
}

}  // namespace utracefs::fs
