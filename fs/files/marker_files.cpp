#include <fmt/core.h>

#include <utility>

#include "fs/files/catalog.h"
#include "fs/text/scan.h"
#include "probes/base/task.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

/// The thread that writes a marker. It need not be a target.
struct MarkerWriter {
  pid_t tid = 0;
  pid_t pid = 0;
  std::string name;  ///< Empty if /proc does not show the thread.
  std::uint32_t cpu = 0;
};

/// Brings the name and the CPU up to date.
void look_at_writer(pid_t tid, MarkerWriter& writer) {
  if (writer.tid != tid) {
    const Result<std::string> status = read_file(fmt::format("/proc/{}/status", tid));
    const auto pid = status ? parse_unsigned(status_field(*status, "Tgid"), 10) : std::nullopt;
    writer = {tid, static_cast<pid_t>(pid.value_or(tid)), {}, 0};
  }
  const Result<std::string> stat = read_file(fmt::format("/proc/{0}/task/{0}/stat", tid));
  if (!stat || stat->empty()) return;
  const std::size_t open = stat->find('(');
  const std::size_t close = stat->rfind(')');
  writer.name = stat->substr(open + 1, close - open - 1);
  writer.cpu = std::max(probes::last_processor(*stat), 0) % probes::cpu_count();
}

class MarkerHandle final : public Handle {
 public:
  MarkerHandle(Instance& instance, Builtin event) : instance_(instance), event_(event) {}

  void write(std::string_view bytes, pid_t writer, Written written) override {
    look_at_writer(writer, writer_);
    written(mark(bytes));
  }

 private:
  Result<std::size_t> mark(std::string_view bytes) {
    Tracer& tracer = instance_.tracer();
    const Tracer::Lock lock(tracer);
    const bool is_text = event_ == Builtin::kPrint;
    if (is_text) bytes = bytes.substr(0, kMaxMarkerSize);
    const bool fits =
        is_text || (bytes.size() >= sizeof(std::uint32_t) && bytes.size() <= kMaxMarkerSize);
    if (!instance_.options().markers || !fits) return Error{};
    if (!instance_.is_recording(writer_.cpu)) return Error{EBADF, {}};

    if (!writer_.name.empty()) tracer.tasks().remember(writer_.tid, writer_.pid, writer_.name);
    const std::vector<std::uint8_t> content =
        is_text ? marker_record(writer_.tid, bytes) : raw_marker_record(writer_.tid, bytes);
    const Record record = {content, monotonic_time(), writer_.cpu, writer_.name};
    if (is_text) {
      instance_.file(event_).submit(record);
    } else {
      instance_.write(record);
    }
    tracer.wake_readers();
    return bytes.size();
  }

  Instance& instance_;
  Builtin event_;
  MarkerWriter writer_;
};

class MarkerFile final : public File {
 public:
  MarkerFile(Instance& instance, Builtin event) : instance_(instance), event_(event) {}

  mode_t mode() const override { return kWriteOnly; }
  Access access() const override { return Access::kStream; }

  void open(int /*flags*/, Opened opened) override {
    opened(std::unique_ptr<Handle>(std::make_unique<MarkerHandle>(instance_, event_)));
  }

 private:
  Instance& instance_;
  Builtin event_;
};

}  // namespace

void add_marker_files(Layout& layout) {
  layout.instance.add<MarkerFile>("trace_marker", Builtin::kPrint);
  layout.instance.add<MarkerFile>("trace_marker_raw", Builtin::kRawData);
}

}  // namespace utracefs::fs
