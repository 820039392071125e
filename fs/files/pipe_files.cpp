#include <algorithm>
#include <deque>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/output/trace_printer.h"

namespace utracefs::fs {
namespace {

/// An open file whose reads consume records, and are parked while there are none.
class PipeHandle : public Handle {
 public:
  explicit PipeHandle(Instance& instance) : instance_(instance) {}

  void read(std::unique_ptr<ReadRequest> request) final {
    parked_.push_back(std::move(request));
    serve();
  }

  void interrupt(const ReadRequest* request) final {
    std::erase_if(parked_, [request](const auto& parked) { return parked.get() == request; });
  }

  bool poll(std::function<void()> wake) final {
    if (is_readable_or_waits()) return true;
    if (wake) poller_ = std::move(wake);
    return false;
  }

 protected:
  Instance& instance() const { return instance_; }

  // These are called under the lock.
  virtual bool has_records() = 0;
  /// Consumes records until `out` has enough for the request, or there are no more.
  virtual void fill(const ReadRequest& request, std::string& out) = 0;

 private:
  bool is_readable_or_waits() {
    const Tracer::Lock lock(instance_.tracer());
    if (!unsent_.empty() || has_records()) return true;
    instance_.tracer().wait_for_records(wake_);
    return false;
  }

  /// Whether the request can be answered from `unsent_`. If not, and it may block, it waits.
  bool prepare(const ReadRequest& request) {
    const Tracer::Lock lock(instance_.tracer());
    fill(request, unsent_);
    if (unsent_.size() >= (request.for_splice ? request.size : 1)) return true;
    if (request.may_block) instance_.tracer().wait_for_records(wake_);
    return false;
  }

  void serve() {
    for (; !parked_.empty(); parked_.pop_front()) {
      ReadRequest& request = *parked_.front();
      if (prepare(request)) {
        const std::size_t size = std::min(request.size, unsent_.size());
        request.reply({unsent_.data(), size});
        unsent_.erase(0, size);
      } else if (request.may_block) {
        fail_those_in_a_hurry();
        return;
      } else {
        request.fail(EAGAIN);
      }
    }
  }

  void fail_those_in_a_hurry() {
    std::erase_if(parked_, [](const auto& request) {
      if (!request->may_block) request->fail(EAGAIN);
      return !request->may_block;
    });
  }

  void on_wake() {
    serve();
    if (poller_ && is_readable_or_waits()) std::exchange(poller_, nullptr)();
  }

  Instance& instance_;
  std::deque<std::unique_ptr<ReadRequest>> parked_;
  std::function<void()> poller_;
  std::string unsent_;
  std::shared_ptr<Tracer::Wake> wake_ = std::make_shared<Tracer::Wake>([this] { on_wake(); });
};

class TextPipeHandle final : public PipeHandle {
 public:
  TextPipeHandle(Instance& instance, CpuChoice cpu) : PipeHandle(instance), cpu_(cpu) {
    instance.open_pipes.push_back(cpu);
  }
  ~TextPipeHandle() override { std::erase(instance().open_pipes, cpu_); }

 protected:
  bool has_records() override { return !instance().buffer().empty(cpu_); }

  void fill(const ReadRequest& request, std::string& out) override {
    TracePrinter printer(instance(), instance().buffer(), cpu_);
    while (out.size() < request.size && !printer.at_end()) printer.print_next(out);
  }

 private:
  CpuChoice cpu_;
};

class TextPipeFile final : public File {
 public:
  explicit TextPipeFile(Instance& instance, CpuChoice cpu = {}) : instance_(instance), cpu_(cpu) {}

  mode_t mode() const override { return kReadOnly; }
  Access access() const override { return Access::kStream; }

  void open(int /*flags*/, Opened opened) override {
    const auto overlaps = [this](CpuChoice other) { return !cpu_ || !other || other == cpu_; };
    if (std::ranges::any_of(instance_.open_pipes, overlaps)) {
      opened(Error{EBUSY, {}});
    } else {
      opened(std::unique_ptr<Handle>(std::make_unique<TextPipeHandle>(instance_, cpu_)));
    }
  }

 private:
  Instance& instance_;
  CpuChoice cpu_;
};

/// As in Linux, a read gets one page, however little is in it, and a splice gets only full ones.
class RawPipeHandle final : public PipeHandle {
 public:
  RawPipeHandle(Instance& instance, std::uint32_t cpu) : PipeHandle(instance), cpu_(cpu) {}

 protected:
  bool has_records() override { return !instance().buffer()[cpu_].empty(); }

  void fill(const ReadRequest& request, std::string& out) override {
    CpuBuffer& buffer = instance().buffer()[cpu_];
    if (request.for_splice) {
      while (out.size() < request.size && buffer.has_full_page()) buffer.take_page(out);
    } else if (out.empty() && !buffer.empty()) {
      buffer.take_page(out);
    }
  }

 private:
  std::uint32_t cpu_;
};

class RawPipeFile final : public File {
 public:
  RawPipeFile(Instance& instance, std::uint32_t cpu) : instance_(instance), cpu_(cpu) {}

  mode_t mode() const override { return kReadOnly; }
  Access access() const override { return Access::kPageStream; }

  void open(int /*flags*/, Opened opened) override {
    opened(std::unique_ptr<Handle>(std::make_unique<RawPipeHandle>(instance_, cpu_)));
  }

 private:
  Instance& instance_;
  std::uint32_t cpu_;
};

}  // namespace

void add_pipe_files(Layout& layout) {
  layout.instance.add<TextPipeFile>("trace_pipe");
  layout.cpu.add<TextPipeFile>("trace_pipe");
  layout.cpu.add<RawPipeFile>("trace_pipe_raw");
}

}  // namespace utracefs::fs
