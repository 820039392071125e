#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fs/buffer/cpu_buffer.h"

namespace utracefs::fs {

/// One CPU, or if empty, all of them.
using CpuChoice = std::optional<std::uint32_t>;
inline constexpr CpuChoice kAllCpus;

/// A CpuBuffer for each CPU.
class TraceBuffer {
 public:
  static constexpr std::size_t kDefaultKilobytes = 1408;

  explicit TraceBuffer(std::uint32_t cpus);

  CpuBuffer& operator[](std::uint32_t cpu) { return cpus_[cpu]; }
  std::span<CpuBuffer> select(CpuChoice cpu);
  std::size_t page_size() const { return cpus_.front().page_size(); }

  bool empty(CpuChoice cpu);
  void clear(CpuChoice cpu = {});

  /// The room that a CPU has for records.
  std::size_t kilobytes(std::uint32_t cpu) const;
  std::size_t total_kilobytes() const;
  /// Gives at least that much room.
  void resize(CpuChoice cpu, std::size_t kilobytes);
  /// Keeps the room, but not the records.
  void set_page_size(std::size_t page_size);

  /// An empty buffer of the same sizes.
  TraceBuffer blank() const;
  /// See CpuBuffer::share.
  TraceBuffer share();

 private:
  TraceBuffer() = default;

  std::vector<CpuBuffer> cpus_;
};

}  // namespace utracefs::fs
