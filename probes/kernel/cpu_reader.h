#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "probes/kernel/tracefs.h"

struct kbuffer;

namespace utracefs::probes::kernel {

/// Takes the records out of one CPU's buffer in one of our instances. It never waits for any.
class CpuReader {
 public:
  static Result<std::unique_ptr<CpuReader>> open(const Directory& instance, std::uint32_t cpu);

  std::uint32_t cpu() const { return cpu_; }
  /// Empty if there is none. It lasts until the next call of next().
  std::span<const std::uint8_t> record() const { return record_; }
  std::uint64_t time() const { return time_; }
  /// Returns whether there is another record.
  bool next();
  /// How many records the kernel has overwritten since the last call.
  std::uint64_t take_lost() { return lost_ - std::exchange(reported_, lost_); }

 private:
  CpuReader(UniqueFd pipe, UniqueFd stats, std::uint32_t cpu);

  struct Free {
    void operator()(kbuffer* parser) const;
  };

  UniqueFd pipe_;
  UniqueFd stats_;
  std::uint32_t cpu_;
  std::vector<std::uint8_t> page_;
  std::unique_ptr<kbuffer, Free> parser_;
  std::span<const std::uint8_t> record_;
  std::uint64_t time_ = 0;
  std::uint64_t lost_ = 0;
  std::uint64_t reported_ = 0;
};

}  // namespace utracefs::probes::kernel
