#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/value_file.h"
#include "fs/output/trace_printer.h"

namespace utracefs::fs {
namespace {

constexpr std::string_view kSnapshotHelp = R"(#
# Snapshot commands:
# echo 0 > snapshot : Clears and frees snapshot buffer
# echo 1 > snapshot : Allocates snapshot buffer, if not already allocated.
#                      Takes a snapshot of the main buffer.
# echo 2 > snapshot : Clears snapshot buffer (but does not allocate or free)
#                      (Doesn't have to be '2' works with any number that
#                       is not a '0' or '1')
)";

/// Which records a `trace` or `snapshot` file shows.
struct TraceSource {
  Instance& instance;
  CpuChoice cpu;
  bool is_snapshot;
};

/// Shows the records as they were at its first read, however many have come or gone since.
class TraceReader {
 public:
  explicit TraceReader(const TraceSource& source)
      : source_(source),
        generation_(source.instance.generation()),
        records_(share_records(source)) {
    if (source.is_snapshot && records_.empty(source.cpu)) {
      text_ +=
          fmt::format("#\n# * Snapshot is {} *\n{}",
                      source.instance.snapshot() == nullptr ? "freed" : "allocated", kSnapshotHelp);
      return;
    }
    const TracePrinter printer(source.instance, records_, source.cpu);
    printer.print_header(text_);
    const auto cpus = records_.select({});
    const bool has_gaps = std::ranges::any_of(
        cpus, [](const CpuBuffer& cpu) { return cpu.counters().overwritten != 0; });
    unannounced_.assign(cpus.size(), has_gaps && source.instance.options().annotate);
    if (!printer.at_end()) unannounced_[printer.next_cpu()] = false;
  }

  /// The offset of the first byte that it can still give.
  std::uint64_t start() const { return start_; }

  std::string_view text_at(std::uint64_t offset, std::size_t size) {
    TracePrinter printer(source_.instance, records_, source_.cpu);
    do {
      const std::size_t passed = std::min<std::uint64_t>(offset - start_, text_.size());
      if (passed >= size || passed == text_.size()) {
        text_.erase(0, passed);
        start_ += passed;
      }
    } while (start_ + text_.size() < offset + size && print_next(printer));
    return std::string_view(text_).substr(std::min<std::uint64_t>(offset - start_, text_.size()),
                                          size);
  }

 private:
  static TraceBuffer share_records(const TraceSource& source) {
    TraceBuffer* buffer =
        source.is_snapshot ? source.instance.snapshot() : &source.instance.buffer();
    return buffer == nullptr ? source.instance.buffer().blank() : buffer->share();
  }

  bool print_next(TracePrinter& printer) {
    if (printer.at_end() || generation_ != source_.instance.generation()) return false;
    const std::uint32_t cpu = printer.next_cpu();
    if (unannounced_[cpu]) text_ += fmt::format("##### CPU {} buffer started ####\n", cpu);
    unannounced_[cpu] = false;
    printer.print_next(text_);
    return true;
  }

  TraceSource source_;
  std::uint64_t generation_;
  TraceBuffer records_;
  std::vector<bool> unannounced_;
  std::string text_ = "# tracer: nop\n#\n";
  std::uint64_t start_ = 0;
};

/// Keeps an instance from recording, for `pause-on-trace`.
class RecordingPause {
 public:
  explicit RecordingPause(Instance& instance) : instance_(instance) {
    const Tracer::Lock lock(instance_.tracer());
    ++instance_.pauses;
  }
  ~RecordingPause() {
    const Tracer::Lock lock(instance_.tracer());
    --instance_.pauses;
  }
  RecordingPause(const RecordingPause&) = delete;
  RecordingPause& operator=(const RecordingPause&) = delete;

 private:
  Instance& instance_;
};

class TraceHandle : public Handle {
 public:
  explicit TraceHandle(const TraceSource& source) : source_(source) {}

  void pause_recording() { pause_.emplace(source_.instance); }

  void read(std::unique_ptr<ReadRequest> request) override {
    std::string_view text;
    {
      const Tracer::Lock lock(source_.instance.tracer());
      if (!reader_ || request->offset == 0 || request->offset < reader_->start()) {
        reader_.emplace(source_);
      }
      text = reader_->text_at(request->offset, request->size);
    }
    request->reply(text);
  }

  /// `echo > trace` clears it by the open, and what is written means nothing.
  void write(std::string_view bytes, pid_t /*writer*/, Written written) override {
    written(bytes.size());
  }

 protected:
  const TraceSource& source() const { return source_; }

 private:
  TraceSource source_;
  std::optional<TraceReader> reader_;
  std::optional<RecordingPause> pause_;
};

class TraceFile final : public File {
 public:
  explicit TraceFile(Instance& instance, CpuChoice cpu = {})
      : source_{.instance = instance, .cpu = cpu, .is_snapshot = false} {}

  void open(int flags, Opened opened) override {
    Instance& instance = source_.instance;
    if (opens_to_truncate(flags)) {
      const Tracer::Lock lock(instance.tracer());
      instance.buffer().clear(source_.cpu);
    }
    auto handle = std::make_unique<TraceHandle>(source_);
    if (opens_to_read(flags) && instance.options().pause_on_trace) handle->pause_recording();
    opened(std::unique_ptr<Handle>(std::move(handle)));
  }

 private:
  TraceSource source_;
};

class SnapshotHandle final : public TraceHandle {
 public:
  using TraceHandle::TraceHandle;

  void write(std::string_view bytes, pid_t /*writer*/, Written written) override {
    taking(bytes.size(), std::move(written))(command(bytes));
  }

 private:
  Result<void> command(std::string_view text) {
    const Result<std::uint64_t> number = parse_file_number(text);
    UTRACEFS_TRY(number);
    const auto& [instance, cpu, is_snapshot] = source();
    const Tracer::Lock lock(instance.tracer());
    if (*number == 0) {
      if (cpu) return Error{};
      instance.free_snapshot();
    } else if (*number == 1) {
      UTRACEFS_TRY(instance.allocate_snapshot());
      instance.take_snapshot(cpu);
      instance.tracer().wake_readers();
    } else if (TraceBuffer* snapshot = instance.snapshot()) {
      snapshot->clear(cpu);
    }
    return {};
  }
};

class SnapshotFile final : public File {
 public:
  explicit SnapshotFile(Instance& instance, CpuChoice cpu = {})
      : source_{.instance = instance, .cpu = cpu, .is_snapshot = true} {}

  void open(int /*flags*/, Opened opened) override {
    opened(std::unique_ptr<Handle>(std::make_unique<SnapshotHandle>(source_)));
  }

 private:
  TraceSource source_;
};

}  // namespace

void add_trace_files(Layout& layout) {
  layout.instance.add<TraceFile>("trace");
  layout.instance.add<SnapshotFile>("snapshot");
  layout.cpu.add<TraceFile>("trace");
  layout.cpu.add<SnapshotFile>("snapshot");
}

}  // namespace utracefs::fs
