#include <memory>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/output/trace_reader.h"
#include "fs/text/file_value.h"

namespace utracefs::fs {
namespace {

Result<void> run_snapshot_command(const TraceSource& source, std::string_view text) {
  const Result<std::uint64_t> number = parse_file_number(text);
  UTRACEFS_TRY(number);
  Instance& instance = source.instance;
  if (*number == 0) {
    if (source.cpu) return Error{};
    instance.free_snapshot();
  } else if (*number == 1) {
    UTRACEFS_TRY(instance.allocate_snapshot());
    instance.take_snapshot(source.cpu);
  } else if (TraceBuffer* snapshot = instance.snapshot()) {
    snapshot->clear(source.cpu);
  }
  return {};
}

class TraceHandle final : public Handle {
 public:
  TraceHandle(const TraceSource& source, DrainAccess& drain, int flags)
      : source_(source),
        drain_(drain),
        pauses_(!source.is_snapshot && opens_to_read(flags) &&
                source.instance.options().pause_on_trace) {
    if (pauses_) source_.instance.pause();
  }
  ~TraceHandle() override {
    if (pauses_) source_.instance.resume();
  }
  TraceHandle(const TraceHandle&) = delete;
  TraceHandle& operator=(const TraceHandle&) = delete;

  Job<Result<std::string>> read(Request& request, ReadRange range) override {
    // Two threads may read one open file, and neither must move the other's reader.
    std::unique_ptr<TraceReader> reader = std::move(reader_);
    if (!reader || range.offset == 0 || range.offset < reader->start()) {
      reader.reset();
      UTRACEFS_JOB_TRY(co_await drain_.catch_up(request));
    }
    for (;;) {
      Result<DrainLock::Guard> guard = co_await drain_.lock(request);
      if (!guard) co_return guard.error();
      if (!reader) reader = std::make_unique<TraceReader>(source_);
      if (reader->advance(range.offset, range.size)) break;
      guard->unlock();
      const Result<void> resumed = co_await request.give_way();
      if (resumed) continue;
      reader_ = std::move(reader);
      co_return resumed.error();
    }
    reader_ = std::move(reader);
    co_return std::string(reader_->text_at(range.offset, range.size));
  }

  /// `echo > trace` clears it by the open, and what is written means nothing.
  Job<Result<std::size_t>> write(Request& request, std::string_view bytes) override {
    if (!source_.is_snapshot) co_return bytes.size();
    const Result<DrainLock::Guard> guard = co_await drain_.settle(request);
    if (!guard) co_return guard.error();
    UTRACEFS_JOB_TRY(run_snapshot_command(source_, bytes));
    co_return bytes.size();
  }

 private:
  TraceSource source_;
  DrainAccess& drain_;
  bool pauses_;
  std::unique_ptr<TraceReader> reader_;
};

/// `trace` or `snapshot`.
class TraceFile final : public File {
 public:
  enum class Shows : std::uint8_t { kBuffer, kSnapshot };

  TraceFile(Instance& instance, CpuChoice cpu, Shows shows, DrainAccess& drain)
      : source_{instance, cpu, shows == Shows::kSnapshot}, drain_(drain) {}

  Job<Result<void>> truncate(Request& request) override {
    if (source_.is_snapshot) return finished();
    return change_settled(request, drain_, [this] {
      source_.instance.buffer().clear(source_.cpu);
      return Result<void>();
    });
  }

  Result<std::unique_ptr<Handle>> open(int flags) override {
    return handle<TraceHandle>(source_, drain_, flags);
  }

 private:
  TraceSource source_;
  DrainAccess& drain_;
};

}  // namespace

void add_trace_files(Layout& layout, DrainAccess& drain) {
  using Shows = TraceFile::Shows;
  layout.instance.add<TraceFile>("trace", kAllCpus, Shows::kBuffer, std::ref(drain));
  layout.instance.add<TraceFile>("snapshot", kAllCpus, Shows::kSnapshot, std::ref(drain));
  layout.cpu.add<TraceFile>("trace", Shows::kBuffer, std::ref(drain));
  layout.cpu.add<TraceFile>("snapshot", Shows::kSnapshot, std::ref(drain));
}

}  // namespace utracefs::fs
