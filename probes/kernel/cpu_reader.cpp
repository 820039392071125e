#include "probes/kernel/cpu_reader.h"

#include <fcntl.h>
#include <fmt/format.h>

extern "C" {
#include <kbuffer.h>
}

#include "probes/base/task.h"
#include "probes/base/text.h"

namespace utracefs::probes::kernel {

void CpuReader::Free::operator()(kbuffer* parser) const { kbuffer_free(parser); }

CpuReader::CpuReader(UniqueFd pipe, UniqueFd stats, std::uint32_t cpu)
    : pipe_(std::move(pipe)),
      stats_(std::move(stats)),
      cpu_(cpu),
      page_(static_cast<std::size_t>(::sysconf(_SC_PAGESIZE))),
      parser_(kbuffer_alloc(KBUFFER_LSIZE_8, KBUFFER_ENDIAN_LITTLE)) {}

Result<std::unique_ptr<CpuReader>> CpuReader::open(const Directory& instance, std::uint32_t cpu) {
  const std::string folder = fmt::format("per_cpu/cpu{}/", cpu);
  Result<UniqueFd> pipe = instance.open(folder + "trace_pipe_raw", O_RDONLY | O_NONBLOCK);
  UTRACEFS_TRY(pipe);
  Result<UniqueFd> stats = instance.open(folder + "stats", O_RDONLY);
  UTRACEFS_TRY(stats);
  return std::unique_ptr<CpuReader>(new CpuReader(*std::move(pipe), *std::move(stats), cpu));
}

bool CpuReader::next() {
  unsigned long long time = 0;
  void* data = record_.empty() ? nullptr : kbuffer_next_event(parser_.get(), &time);
  while (data == nullptr) {
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): it is open with O_NONBLOCK
    if (::read(pipe_.get(), page_.data(), page_.size()) <= 0) {
      record_ = {};
      return false;
    }
    kbuffer_load_subbuffer(parser_.get(), page_.data());
    // A full page has no room to say how many.
    if (kbuffer_missed_events(parser_.get()) != 0) {
      if (const auto stats = read_file(stats_.get())) lost_ = numeric_field(*stats, "overrun");
    }
    data = kbuffer_read_event(parser_.get(), &time);
  }
  record_ = {static_cast<const std::uint8_t*>(data),
             static_cast<std::size_t>(kbuffer_event_size(parser_.get()))};
  time_ = time;
  return true;
}

}  // namespace utracefs::probes::kernel
