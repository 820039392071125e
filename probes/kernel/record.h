#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "probes/hit.h"

namespace utracefs::probes::kernel {

/// A record as the kernel wrote it. All that it points to lasts until its listener returns.
struct RawRecord {
  std::span<const std::uint8_t> bytes;
  const Task* task;
  std::uint64_t time;
  std::uint32_t cpu;

  static constexpr std::size_t kTidOffset = 4;
  static constexpr std::size_t kCommonSize = 8;

  /// 0 if the record is too short.
  template <typename T>
  T at(std::size_t offset) const {
    T value{};
    if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
    return value;
  }
};

/// Gets the records of a static event. It is called as a HitConsumer is, in one order with that.
class RecordListener {
 public:
  virtual void on_record(const RawRecord& record) = 0;
  /// The kernel has lost `count` records on `cpu`, of whatever events. Returns whether a buffer has
  /// counted them; if not, the next listener hears of them.
  virtual bool on_lost(std::uint32_t /*cpu*/, std::uint64_t /*count*/) { return false; }

 protected:
  ~RecordListener() = default;
};

}  // namespace utracefs::probes::kernel
