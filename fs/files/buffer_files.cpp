#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/value_file.h"
#include "fs/text/cpu_mask.h"

namespace utracefs::fs {
namespace {

constexpr std::string_view kHeaderEvent =
    "# compressed entry header\n"
    "\ttype_len    :    5 bits\n"
    "\ttime_delta  :   27 bits\n"
    "\tarray       :   32 bits\n"
    "\n"
    "\tpadding     : type == 29\n"
    "\ttime_extend : type == 30\n"
    "\ttime_stamp : type == 31\n"
    "\tdata max type_len  == 28\n";

std::string header_page(Instance& instance) {
  const Tracer::Lock lock(instance.tracer());
  return fmt::format(
      "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
      "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
      "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
      "\tfield: char data;\toffset:{};\tsize:{};\tsigned:0;\n",
      CpuBuffer::kPageHeaderSize, instance.buffer().page_size() - CpuBuffer::kPageHeaderSize);
}

std::string buffer_total_size(Instance& instance) {
  const Tracer::Lock lock(instance.tracer());
  return fmt::format("{}\n", instance.buffer().total_kilobytes());
}

class BufferSizeFile final : public NumberFile {
 public:
  explicit BufferSizeFile(Instance& instance, CpuChoice cpu = {})
      : instance_(instance), cpu_(cpu) {}

  Result<std::string> read() override {
    const Tracer::Lock lock(instance_.tracer());
    const auto cpus = instance_.buffer().select(cpu_);
    const bool sizes_differ = std::ranges::any_of(
        cpus, [&](const CpuBuffer& cpu) { return cpu.page_limit() != cpus.front().page_limit(); });
    return sizes_differ ? "X\n"
                        : fmt::format("{}\n", instance_.buffer().kilobytes(cpu_.value_or(0)));
  }

 protected:
  void set(std::uint64_t kilobytes, Done done) override {
    const Tracer::Lock lock(instance_.tracer());
    done(kilobytes == 0 ? Error{} : instance_.resize(cpu_, kilobytes));
  }

 private:
  Instance& instance_;
  CpuChoice cpu_;
};

class PageSizeFile final : public NumberFile {
 public:
  explicit PageSizeFile(Instance& instance) : instance_(instance) {}

  Result<std::string> read() override {
    const Tracer::Lock lock(instance_.tracer());
    return fmt::format("{}\n", instance_.buffer().page_size() / 1024);
  }

 protected:
  void set(std::uint64_t kilobytes, Done done) override {
    constexpr std::uint64_t kLargest = 512;
    if (kilobytes == 0 || kilobytes > kLargest) {
      done(Error{});
      return;
    }
    const Tracer::Lock lock(instance_.tracer());
    instance_.set_page_size(std::max(std::bit_ceil(kilobytes * 1024), CpuBuffer::kSmallestPage));
    done({});
  }

 private:
  Instance& instance_;
};

/// Closing it shrinks the buffer to the least size.
class FreeBufferHandle final : public Handle {
 public:
  explicit FreeBufferHandle(Instance& instance) : instance_(instance) {}

  ~FreeBufferHandle() override {
    const Tracer::Lock lock(instance_.tracer());
    if (instance_.options().disable_on_free) instance_.set_tracing_on(false);
    static_cast<void>(instance_.resize({}, 0));  // only growth can fail
  }

  void write(std::string_view bytes, pid_t /*writer*/, Written written) override {
    written(bytes.size());
  }

 private:
  Instance& instance_;
};

class FreeBufferFile final : public File {
 public:
  explicit FreeBufferFile(Instance& instance) : instance_(instance) {}

  mode_t mode() const override { return kWriteOnly & 0700; }

  void open(int flags, Opened opened) override {
    if (opens_to_read(flags)) {
      opened(Error{EACCES, {}});
    } else {
      opened(std::unique_ptr<Handle>(std::make_unique<FreeBufferHandle>(instance_)));
    }
  }

 private:
  Instance& instance_;
};

class CpuMaskFile final : public TextFile {
 public:
  explicit CpuMaskFile(Instance& instance) : instance_(instance) {}

  Result<std::string> read() override { return cpu_mask_text(instance_.cpus) + '\n'; }

  void write(std::string_view text, Done done) override {
    Result<CpuMask> mask = parse_cpu_mask(text, instance_.cpus.size());
    if (!mask) {
      done(mask.error());
      return;
    }
    const Tracer::Lock lock(instance_.tracer());
    instance_.cpus = *std::move(mask);
    done({});
  }

 private:
  Instance& instance_;
};

class CpuStatsFile final : public ReadOnlyFile {
 public:
  CpuStatsFile(Instance& instance, std::uint32_t cpu) : instance_(instance), cpu_(cpu) {}

  Result<std::string> read() override {
    const Tracer::Lock lock(instance_.tracer());
    const CpuBuffer& buffer = instance_.buffer()[cpu_];
    const CpuBuffer::Counters& counters = buffer.counters();
    return fmt::format(
        "entries: {}\noverrun: {}\ncommit overrun: 0\nbytes: {}\noldest event ts: {}\nnow ts: {}\n"
        "dropped events: {}\nread events: {}\n",
        counters.entries, counters.overwritten, buffer.bytes(),
        time_text(buffer.empty() ? 0 : buffer.front().time),
        time_text(instance_.timestamp(monotonic_time())), counters.dropped, counters.read);
  }

 private:
  std::string time_text(std::uint64_t time) const {
    return instance_.clock_in_nanoseconds() ? seconds_text(time) : std::to_string(time);
  }

  Instance& instance_;
  std::uint32_t cpu_;
};

}  // namespace

void add_buffer_files(Layout& layout) {
  layout.instance.add<BufferSizeFile>("buffer_size_kb");
  layout.instance.add<ReportFile<Instance>>("buffer_total_size_kb", buffer_total_size);
  layout.instance.add<PageSizeFile>("buffer_subbuf_size_kb");
  layout.instance.add<FreeBufferFile>("free_buffer");
  layout.instance.add<CpuMaskFile>("tracing_cpumask");
  layout.cpu.add<BufferSizeFile>("buffer_size_kb");
  layout.cpu.add<CpuStatsFile>("stats");
  layout.events.add<ReportFile<Instance>>("header_page", header_page);
  layout.events.add<ConstantFile>("header_event", kHeaderEvent);
}

}  // namespace utracefs::fs
