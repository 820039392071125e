#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "fs/files/catalog.h"
#include "fs/files/settled_file.h"
#include "fs/text/cpu_mask.h"
#include "fs/text/file_value.h"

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
  return fmt::format(
      "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
      "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
      "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
      "\tfield: char data;\toffset:{};\tsize:{};\tsigned:0;\n",
      CpuBuffer::kPageHeaderSize, instance.buffer().page_size() - CpuBuffer::kPageHeaderSize);
}

std::string buffer_total_size(Instance& instance) {
  return fmt::format("{}\n", instance.buffer().total_kilobytes());
}

std::string cpu_stats(Instance& instance, std::uint32_t cpu) {
  const auto time_text = [&](std::uint64_t time) {
    return instance.clock_in_nanoseconds() ? seconds_text(time) : std::to_string(time);
  };
  const CpuBuffer& buffer = instance.buffer()[cpu];
  const CpuBuffer::Counters& counters = buffer.counters();
  return fmt::format(
      "entries: {}\noverrun: {}\ncommit overrun: 0\nbytes: {}\noldest event ts: {}\nnow ts: {}\n"
      "dropped events: {}\nread events: {}\n",
      counters.entries, counters.overwritten, buffer.bytes(),
      time_text(buffer.empty() ? 0 : buffer.front().time),
      time_text(instance.timestamp(monotonic_time())), counters.dropped, counters.read);
}

class BufferSizeFile final : public SettledFile {
 public:
  BufferSizeFile(Instance& instance, CpuChoice cpu, DrainAccess& drain)
      : SettledFile(drain), instance_(instance), cpu_(cpu) {}

 private:
  std::string show() override {
    const auto cpus = instance_.buffer().select(cpu_);
    const bool sizes_differ = std::ranges::any_of(
        cpus, [&](const CpuBuffer& cpu) { return cpu.page_limit() != cpus.front().page_limit(); });
    return sizes_differ ? "X\n"
                        : fmt::format("{}\n", instance_.buffer().kilobytes(cpu_.value_or(0)));
  }

  Result<void> change(std::string_view text) override {
    const Result<std::uint64_t> kilobytes = parse_file_number(text);
    UTRACEFS_TRY(kilobytes);
    return *kilobytes == 0 ? Error{} : instance_.resize(cpu_, *kilobytes);
  }

  Instance& instance_;
  CpuChoice cpu_;
};

class PageSizeFile final : public SettledFile {
 public:
  PageSizeFile(Instance& instance, DrainAccess& drain) : SettledFile(drain), instance_(instance) {}

 private:
  std::string show() override { return fmt::format("{}\n", instance_.buffer().page_size() / 1024); }

  Result<void> change(std::string_view text) override {
    constexpr std::uint64_t kLargest = 512;
    const Result<std::uint64_t> kilobytes = parse_file_number(text);
    UTRACEFS_TRY(kilobytes);
    if (*kilobytes == 0 || *kilobytes > kLargest) return Error{};
    instance_.set_page_size(std::max(std::bit_ceil(*kilobytes * 1024), CpuBuffer::kSmallestPage));
    return {};
  }

  Instance& instance_;
};

/// Closing it shrinks the buffer to the least size.
class FreeBufferHandle final : public Handle {
 public:
  explicit FreeBufferHandle(Instance& instance) : instance_(instance) {}

  ~FreeBufferHandle() override {
    if (instance_.options().disable_on_free) instance_.set_tracing_on(false);
    instance_.free_buffers();
  }

  Job<Result<std::size_t>> write(Request& /*request*/, std::string_view bytes) override {
    return finished_write(bytes.size());
  }

 private:
  Instance& instance_;
};

class FreeBufferFile final : public File {
 public:
  explicit FreeBufferFile(Instance& instance) : instance_(instance) {}

  mode_t mode() const override { return kWriteOnly & 0700; }

  Result<std::unique_ptr<Handle>> open(int flags) override {
    if (opens_to_read(flags)) return Error{EACCES, {}};
    return handle<FreeBufferHandle>(instance_);
  }

 private:
  Instance& instance_;
};

class CpuMaskFile final : public SettledFile {
 public:
  CpuMaskFile(Instance& instance, DrainAccess& drain)
      : SettledFile(drain, Reading::kAtOnce), instance_(instance) {}

 private:
  std::string show() override { return cpu_mask_text(instance_.cpus) + '\n'; }

  Result<void> change(std::string_view text) override {
    Result<CpuMask> mask = parse_cpu_mask(text, instance_.cpus.size());
    UTRACEFS_TRY(mask);
    instance_.cpus = *std::move(mask);
    return {};
  }

  Instance& instance_;
};

}  // namespace

void add_buffer_files(Layout& layout, DrainAccess& drain) {
  const auto settled = [&drain](auto report) {
    return [&drain, report](Request& request, auto&... subject) {
      return read_settled(request, drain, [report, &subject...] { return report(subject...); });
    };
  };
  layout.instance.add<BufferSizeFile>("buffer_size_kb", kAllCpus, std::ref(drain));
  layout.instance.add_report("buffer_total_size_kb", settled(buffer_total_size));
  layout.instance.add<PageSizeFile>("buffer_subbuf_size_kb", std::ref(drain));
  layout.instance.add<FreeBufferFile>("free_buffer");
  layout.instance.add<CpuMaskFile>("tracing_cpumask", std::ref(drain));
  layout.cpu.add<BufferSizeFile>("buffer_size_kb", std::ref(drain));
  layout.cpu.add_report("stats", settled(cpu_stats));
  layout.events.add_report("header_page", settled(header_page));
  layout.events.add_report("header_event", constant_text(kHeaderEvent));
}

}  // namespace utracefs::fs
