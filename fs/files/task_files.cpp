#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/value_file.h"
#include "fs/text/scan.h"

namespace utracefs::fs {
namespace {

/// `set_event_pid` or `set_event_notrace_pid`.
class PidListFile final : public TextFile {
 public:
  PidListFile(Instance& instance, PidFilter::Set PidFilter::* list)
      : tracer_(instance.tracer()), pids_(instance.pids().*list) {}

  Result<std::string> read() override {
    const Tracer::Lock lock(tracer_);
    std::vector<pid_t> sorted(pids_.begin(), pids_.end());
    std::ranges::sort(sorted);
    std::string text;
    for (const pid_t pid : sorted) text += std::to_string(pid) + '\n';
    return text;
  }

  void write(std::string_view text, Done done) override {
    constexpr std::uint64_t kPidLimit = 1 << 22;
    std::vector<pid_t> added;
    for (const std::string_view word : split_words(text)) {
      const std::uint64_t pid = parse_unsigned(word).value_or(kPidLimit);
      if (pid >= kPidLimit) {
        done(Error{});
        return;
      }
      added.push_back(static_cast<pid_t>(pid));
    }
    const Tracer::Lock lock(tracer_);
    pids_.insert(added.begin(), added.end());
    done({});
  }

  void truncate(Done done) override {
    const Tracer::Lock lock(tracer_);
    pids_.clear();
    done({});
  }

 private:
  Tracer& tracer_;
  PidFilter::Set& pids_;
};

/// A line for each known thread: its id, and what `describe` says of it.
template <typename Describe>
std::string task_lines(Tracer& tracer, Describe describe) {
  const Tracer::Lock lock(tracer);
  std::string text;
  for (const pid_t tid : tracer.tasks().tids()) {
    text += fmt::format("{} {}\n", tid, describe(*tracer.tasks().find(tid)));
  }
  return text;
}

std::string saved_names(Tracer& tracer) {
  return task_lines(tracer, [](TaskTable::Entry task) {
    std::ranges::replace(task.name, '\n', ' ');
    return task.name;
  });
}

std::string saved_pids(Tracer& tracer) {
  return task_lines(tracer, [](const TaskTable::Entry& task) { return task.pid; });
}

class SavedNamesSizeFile final : public NumberFile {
 public:
  explicit SavedNamesSizeFile(Tracer& tracer) : tracer_(tracer) {}

  Result<std::string> read() override { return fmt::format("{}\n", tracer_.tasks().capacity()); }

 protected:
  void set(std::uint64_t capacity, Done done) override {
    if (capacity == 0 || capacity > TaskTable::kMaxCapacity) {
      done(Error{});
      return;
    }
    const Tracer::Lock lock(tracer_);
    tracer_.tasks().set_capacity(capacity);
    done({});
  }

 private:
  Tracer& tracer_;
};

}  // namespace

void add_task_files(Layout& layout) {
  layout.instance.add<PidListFile>("set_event_pid", &PidFilter::traced);
  layout.instance.add<PidListFile>("set_event_notrace_pid", &PidFilter::ignored);
  layout.root.add<ReportFile<Tracer>>("saved_cmdlines", saved_names);
  layout.root.add<ReportFile<Tracer>>("saved_tgids", saved_pids);
  layout.root.add<SavedNamesSizeFile>("saved_cmdlines_size");
}

}  // namespace utracefs::fs
