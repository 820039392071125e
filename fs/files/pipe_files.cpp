#include <algorithm>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/function/call_printer.h"
#include "fs/function/kernel_calls.h"
#include "fs/output/trace_printer.h"

namespace utracefs::fs {
namespace {

/// An open file whose reads consume records, and wait while there are none.
class PipeHandle : public Handle {
 public:
  PipeHandle(Instance& instance, CpuChoice cpu, DrainAccess& drain)
      : instance_(instance), cpu_(cpu), drain_(drain) {}

  Job<Result<std::string>> read(Request& request, ReadRange range) final {
    on_reader(request.caller());
    bool has_caught_up = false;
    for (;;) {
      Result<DrainLock::Guard> guard = co_await lock(request);
      if (!guard) co_return guard.error();
      if (has_caught_up || has_plenty(range)) {
        fill(range, unsent_);
        if (unsent_.size() >= (range.for_splice ? range.size : 1))
          co_return take_unsent(range.size);
      }
      if (!has_caught_up) {
        guard->unlock();
        UTRACEFS_JOB_TRY(co_await drain_.catch_up(request));
        has_caught_up = true;
        continue;
      }
      if (!range.may_block) co_return Error{EAGAIN, {}};
      UTRACEFS_JOB_TRY(co_await unlock_and_wait(request, *guard));
    }
  }

  Job<bool> poll(Request& request) final {
    on_reader(request.caller());
    const bool has_some = co_await is_readable(request);
    if (has_some) co_return true;
    const Result<void> caught_up = co_await drain_.catch_up(request);
    if (!caught_up) co_return false;
    co_return co_await is_readable(request);
  }

  Job<Result<void>> wait_until_readable(Request& request) final {
    for (;;) {
      Result<DrainLock::Guard> guard = co_await lock(request);
      if (!guard || has_records()) co_return Result<void>();
      UTRACEFS_JOB_TRY(co_await unlock_and_wait(request, *guard));
    }
  }

 protected:
  Instance& instance() const { return instance_; }
  CpuChoice cpu() const { return cpu_; }
  /// Whether poll has said that there is something to read, since this was last asked.
  bool take_promise() { return std::exchange(has_promised_, false); }

 private:
  virtual void on_reader(pid_t /*pid*/) {}
  // These two are called under the lock.
  /// Whether the hits that are still on their way could add nothing to the answer.
  virtual bool has_plenty(ReadRange range) = 0;
  /// Consumes records until `out` has enough for the read, or there are no more.
  virtual void fill(ReadRange range, std::string& out) = 0;

  Job<Result<DrainLock::Guard>> lock(Request& request) {
    Result<DrainLock::Guard> guard = co_await drain_.lock(request);
    if (guard) instance_.drop_stale_records();
    co_return std::move(guard);
  }

  Job<Result<void>> unlock_and_wait(Request& request, DrainLock::Guard& guard) {
    const Latch more = drain_.more_records();
    guard.unlock();
    return request.wait_for_input(more);
  }

  bool has_records() const { return !unsent_.empty() || !instance_.buffer().empty(cpu_); }

  Job<bool> is_readable(Request& request) {
    const Result<DrainLock::Guard> guard = co_await lock(request);
    has_promised_ = !guard || has_records();
    co_return has_promised_;
  }

  std::string take_unsent(std::size_t size) {
    if (unsent_.size() <= size) return std::exchange(unsent_, {});
    std::string rest = unsent_.substr(size);
    unsent_.resize(size);
    return std::exchange(unsent_, std::move(rest));
  }

  Instance& instance_;
  CpuChoice cpu_;
  DrainAccess& drain_;
  std::string unsent_;
  bool has_promised_ = false;
};

class TextPipeHandle final : public PipeHandle {
 public:
  /// With `taps`, it prints rows of calls.
  TextPipeHandle(Instance& instance, CpuChoice cpu, DrainAccess& drain, const TapSet* taps)
      : PipeHandle(instance, cpu, drain) {
    if (taps != nullptr) {
      calls_.emplace([taps](std::uint64_t address) {
        const Function* const traced = taps->find(address);
        return traced != nullptr ? traced : KernelCalls::get().find(address);
      });
    }
    instance.open_pipes.push_back(cpu);
  }
  ~TextPipeHandle() override { std::erase(instance().open_pipes, cpu()); }

 private:
  /// Printing more would keep the strand and the drain for too long.
  static std::size_t wanted(ReadRange range) {
    return std::min(range.size, std::size_t{128} << 10);
  }

  bool has_plenty(ReadRange range) override {
    constexpr std::size_t kShortLine = 32;
    std::size_t records = 0;
    for (const CpuBuffer& each : instance().buffer().select(cpu()))
      records += each.counters().entries;
    return records * kShortLine >= wanted(range);
  }

  void fill(ReadRange range, std::string& out) override {
    constexpr std::size_t kLongLine = 512;
    if (!instance().buffer().empty(cpu())) out.reserve(wanted(range) + kLongLine);
    if (calls_) return calls_->print(instance(), wanted(range), out);
    TracePrinter printer(instance(), instance().buffer(), cpu(), history_);
    while (out.size() < wanted(range) && !printer.at_end()) printer.print_next(out);
  }

  GraphHistory history_;
  std::optional<CallPrinter> calls_;
};

/// As in Linux, a read gets one page, however little is in it, and a splice waits for full ones.
class RawPipeHandle final : public PipeHandle {
 public:
  RawPipeHandle(Instance& instance, CpuChoice cpu, DrainAccess& drain, PageReaders& readers)
      : PipeHandle(instance, cpu, drain), readers_(readers) {}

 private:
  void on_reader(pid_t pid) override {
    if (!entry_) entry_.emplace(readers_, pid);
  }

  CpuBuffer& buffer() { return instance().buffer()[*cpu()]; }

  bool has_plenty(ReadRange /*range*/) override { return buffer().has_full_page(); }

  void fill(ReadRange range, std::string& out) override {
    while (range.for_splice && out.size() < range.size && buffer().has_full_page())
      buffer().take_page(out);
    // trace-cmd gives up a CPU's last records if a splice says EAGAIN after poll has said yes.
    const bool is_promised = take_promise() && !range.may_block;
    if ((!range.for_splice || is_promised) && out.empty() && !buffer().empty())
      buffer().take_page(out);
  }

  PageReaders& readers_;
  std::optional<PageReaders::Entry> entry_;
};

class TextPipeFile final : public File {
 public:
  TextPipeFile(Instance& instance, CpuChoice cpu, DrainAccess& drain, const TapSet* taps = nullptr)
      : instance_(instance), cpu_(cpu), drain_(drain), taps_(taps) {}

  mode_t mode() const override { return kReadOnly; }
  Access access() const override { return Access::kStream; }

  Result<std::unique_ptr<Handle>> open(int /*flags*/) override {
    const auto overlaps = [this](CpuChoice other) { return !cpu_ || !other || other == cpu_; };
    if (std::ranges::any_of(instance_.open_pipes, overlaps)) return Error{EBUSY, {}};
    return handle<TextPipeHandle>(instance_, cpu_, drain_, taps_);
  }

 private:
  Instance& instance_;
  CpuChoice cpu_;
  DrainAccess& drain_;
  const TapSet* taps_;
};

class RawPipeFile final : public File {
 public:
  RawPipeFile(Instance& instance, CpuChoice cpu, DrainAccess& drain, PageReaders& readers)
      : instance_(instance), cpu_(cpu), drain_(drain), readers_(readers) {}

  mode_t mode() const override { return kReadOnly; }
  Access access() const override { return Access::kPageStream; }

  Result<std::unique_ptr<Handle>> open(int /*flags*/) override {
    return handle<RawPipeHandle>(instance_, cpu_, drain_, readers_);
  }

 private:
  Instance& instance_;
  CpuChoice cpu_;
  DrainAccess& drain_;
  PageReaders& readers_;
};

}  // namespace

void add_pipe_files(Layout& layout, Instance& top, const TapSet& taps, DrainAccess& drain,
                    PageReaders& readers) {
  layout.own.add<TextPipeFile>("call_pipe", std::ref(top), kAllCpus, std::ref(drain), &taps);
  layout.instance.add<TextPipeFile>("trace_pipe", kAllCpus, std::ref(drain));
  layout.cpu.add<TextPipeFile>("trace_pipe", std::ref(drain));
  layout.cpu.add<RawPipeFile>("trace_pipe_raw", std::ref(drain), std::ref(readers));
}

}  // namespace utracefs::fs
