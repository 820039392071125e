#include "fs/files/kernel_files.h"

#include <fmt/format.h>

#include "fs/text/file_value.h"
#include "fs/text/scan.h"
#include "fs/tree/text_file.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

/// Lists the processes that get the kernel's uprobes. It takes `PID`, `PID PATH` and `-PID`.
class KernelTargetsFile final : public TextFile {
 public:
  KernelTargetsFile(probes::kernel::KernelEngine& engine, ErrorLog& log)
      : engine_(engine), log_(log) {}

  Job<Result<std::string>> read(Request& /*request*/) override {
    std::string text;
    for (const auto& target : engine_.uprobe_targets()) text += fmt::format("{}\n", target.pid);
    return finished_read(std::move(text));
  }

  Job<Result<void>> write(Request& request, std::string_view text) override {
    if (text.ends_with('\n')) text.remove_suffix(1);
    const bool is_removal = skip_prefix(text, "-");
    const auto parts = cut(text, " ");
    const std::uint64_t pid = parse_unsigned(parts.head, 10).value_or(0);
    const std::string path(parts.tail.value_or(""));
    if (pid == 0 || pid > INT32_MAX || (parts.tail && (is_removal || !path.starts_with('/')))) {
      log_.add("utracefs/kernel_targets takes PID, -PID, or PID and the full path of a program");
      co_return Error{};
    }
    if (is_removal) co_return engine_.remove_target(static_cast<pid_t>(pid));

    const auto result = std::make_shared<Result<void>>();
    const Latch done;
    engine_.add_target(static_cast<pid_t>(pid), path, [result, done](Result<void> added) {
      *result = std::move(added);
      done.set();
    });
    UTRACEFS_JOB_TRY(co_await request.wait(done));
    // That errno is how `run` and `attach` learn that the agent is the way.
    if (!*result && result->error().code != EMEDIUMTYPE) {
      log_.add(fmt::format("cannot trace {}: {}", pid, printable(result->error().message)));
    }
    co_return *result;
  }

 private:
  probes::kernel::KernelEngine& engine_;
  ErrorLog& log_;
};

class OffCpuFile final : public TextFile {
 public:
  OffCpuFile(OffCpu& off_cpu, FunctionTracing& tracing, ErrorLog& log)
      : off_cpu_(off_cpu), tracing_(tracing), log_(log) {}

  Job<Result<std::string>> read(Request& /*request*/) override {
    return finished_read(switch_text(off_cpu_.is_on()));
  }

  Job<Result<void>> write(Request& request, std::string_view text) override {
    const Result<bool> on = parse_switch(text);
    if (!on) co_return on.error();
    Result<void> result;
    if (*on) {
      result = co_await off_cpu_.turn_on(request);
    } else {
      off_cpu_.turn_off();
    }
    if (!result && !result.error().message.empty()) log_.add(result.error().message);
    // A target that adds up its own calls cannot know when it was off the CPU.
    tracing_.needs_records = off_cpu_.is_on();
    tracing_.review_profile();
    co_return result;
  }

 private:
  OffCpu& off_cpu_;
  FunctionTracing& tracing_;
  ErrorLog& log_;
};

}  // namespace

void add_kernel_files(Layout& layout, probes::kernel::KernelEngine& engine, ErrorLog& log,
                      OffCpu& off_cpu, FunctionTracing& tracing) {
  layout.own.add<OffCpuFile>("off_cpu", std::ref(off_cpu), std::ref(tracing), std::ref(log));
  layout.own.add<KernelTargetsFile>("kernel_targets", std::ref(engine), std::ref(log));
}

}  // namespace utracefs::fs
