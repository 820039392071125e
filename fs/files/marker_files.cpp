#include <fmt/core.h>

#include <algorithm>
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
  MarkerHandle(Instance& instance, Builtin event, DrainAccess& drain)
      : instance_(instance), event_(event), drain_(drain) {}

  Job<Result<std::size_t>> write(Request& request, std::string_view bytes) override {
    constexpr std::size_t kMostWaiting = 1024;
    if (instance_.waiting_markers() >= kMostWaiting)
      UTRACEFS_JOB_TRY(co_await drain_.catch_up(request));
    UTRACEFS_JOB_TRY(co_await drain_.settle_tracing(request, instance_));
    look_at_writer(request.caller(), writer_);
    co_return mark(bytes);
  }

 private:
  Result<std::size_t> mark(std::string_view bytes) {
    const bool is_text = event_ == Builtin::kPrint;
    if (is_text) bytes = bytes.substr(0, kMaxMarkerSize);
    const bool fits =
        is_text || (bytes.size() >= sizeof(std::uint32_t) && bytes.size() <= kMaxMarkerSize);
    if (!instance_.options().markers || !fits) return Error{};
    if (!instance_.would_record(writer_.cpu)) return Error{EBADF, {}};

    instance_.mark(
        {is_text ? marker_record(writer_.tid, bytes) : raw_marker_record(writer_.tid, bytes),
         monotonic_time(), writer_.cpu, writer_.pid, writer_.name});
    return bytes.size();
  }

  Instance& instance_;
  Builtin event_;
  DrainAccess& drain_;
  MarkerWriter writer_;
};

class MarkerFile final : public File {
 public:
  MarkerFile(Instance& instance, Builtin event, DrainAccess& drain)
      : instance_(instance), event_(event), drain_(drain) {}

  mode_t mode() const override { return kWriteOnly; }
  Access access() const override { return Access::kStream; }
  Result<std::unique_ptr<Handle>> open(int /*flags*/) override {
    return handle<MarkerHandle>(instance_, event_, drain_);
  }

 private:
  Instance& instance_;
  Builtin event_;
  DrainAccess& drain_;
};

}  // namespace

void add_marker_files(Layout& layout, DrainAccess& drain) {
  layout.instance.add<MarkerFile>("trace_marker", Builtin::kPrint, std::ref(drain));
  layout.instance.add<MarkerFile>("trace_marker_raw", Builtin::kRawData, std::ref(drain));
}

}  // namespace utracefs::fs
