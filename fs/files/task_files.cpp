#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/text/file_value.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

/// `set_event_pid`, `set_ftrace_pid`, or the `notrace` list of one of them.
class PidListFile final : public SettledFile {
 public:
  PidListFile(Instance& instance, PidFilter::Set PidFilter::* list, bool is_for_functions,
              FunctionTracing& tracing, DrainAccess& drain)
      : SettledFile(drain),
        tracing_(tracing),
        pids_((is_for_functions ? instance.function_pids() : instance.pids()).*list),
        is_for_functions_(is_for_functions) {}

  Job<Result<void>> truncate(Request& request) override {
    return change_settled(request, drain(), [this] {
      pids_.clear();
      return Result<void>();
    });
  }

 private:
  std::string show() override {
    if (is_for_functions_ && pids_.empty()) return "no pid\n";
    std::vector<pid_t> sorted(pids_.begin(), pids_.end());
    std::ranges::sort(sorted);
    std::string text;
    for (const pid_t pid : sorted) text += std::to_string(pid) + '\n';
    return text;
  }

  Result<void> change(std::string_view text) override {
    constexpr std::uint64_t kPidLimit = 1 << 22;
    std::vector<pid_t> added;
    for (const std::string_view word : split_words(text)) {
      const std::uint64_t pid = parse_unsigned(word).value_or(kPidLimit);
      if (pid >= kPidLimit) return Error{};
      added.push_back(static_cast<pid_t>(pid));
    }
    pids_.insert(added.begin(), added.end());
    tracing_.review_profile();
    return {};
  }

  FunctionTracing& tracing_;
  PidFilter::Set& pids_;
  bool is_for_functions_;
};

using KnownTask = std::pair<pid_t, TaskTable::Entry>;

Job<Result<std::string>> task_lines(Request& request, Instance& top, DrainAccess& drain,
                                    std::string (*line)(const KnownTask&)) {
  Result<DrainLock::Guard> guard = co_await drain.settle(request);
  if (!guard) co_return guard.error();
  std::vector<KnownTask> known;
  for (const pid_t tid : top.tasks().tids()) known.emplace_back(tid, *top.tasks().find(tid));
  guard->unlock();
  co_return co_await lines_of(request, std::move(known), line);
}

std::string saved_name_line(const KnownTask& task) {
  std::string name = task.second.name;
  std::ranges::replace(name, '\n', ' ');
  return fmt::format("{} {}\n", task.first, name);
}

std::string saved_pid_line(const KnownTask& task) {
  return fmt::format("{} {}\n", task.first, task.second.pid);
}

class SavedNamesSizeFile final : public SettledFile {
 public:
  SavedNamesSizeFile(Instance& top, DrainAccess& drain) : SettledFile(drain), top_(top) {}

 private:
  std::string show() override { return fmt::format("{}\n", top_.tasks().capacity()); }

  Result<void> change(std::string_view text) override {
    const Result<std::uint64_t> capacity = parse_file_number(text);
    UTRACEFS_TRY(capacity);
    if (*capacity == 0 || *capacity > TaskTable::kMaxCapacity) return Error{};
    top_.tasks().set_capacity(*capacity);
    return {};
  }

  Instance& top_;
};

}  // namespace

void add_task_files(Layout& layout, Instance& top, FunctionTracing& tracing, DrainAccess& drain) {
  layout.instance.add<PidListFile>("set_event_pid", &PidFilter::traced, false, std::ref(tracing),
                                   std::ref(drain));
  layout.instance.add<PidListFile>("set_event_notrace_pid", &PidFilter::ignored, false,
                                   std::ref(tracing), std::ref(drain));
  layout.instance.add<PidListFile>("set_ftrace_pid", &PidFilter::traced, true, std::ref(tracing),
                                   std::ref(drain));
  layout.instance.add<PidListFile>("set_ftrace_notrace_pid", &PidFilter::ignored, true,
                                   std::ref(tracing), std::ref(drain));
  layout.root.add_report("saved_cmdlines", [&](Request& request) {
    return task_lines(request, top, drain, saved_name_line);
  });
  layout.root.add_report("saved_tgids", [&](Request& request) {
    return task_lines(request, top, drain, saved_pid_line);
  });
  layout.root.add<SavedNamesSizeFile>("saved_cmdlines_size", std::ref(top), std::ref(drain));
}

}  // namespace utracefs::fs
