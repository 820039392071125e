#pragma once

#include <cstring>

#include "probes/engine/bind/slot_cache.h"
#include "probes/engine/process/shared_memory.h"

namespace utracefs::probes {

/// Hands out the numbers below a limit, and those given back first.
class Numbers {
 public:
  explicit Numbers(std::uint32_t limit) : limit_(limit) {}

  std::optional<std::uint32_t> take() {
    if (free_.empty()) return next_ < limit_ ? std::optional(next_++) : std::nullopt;
    const std::uint32_t number = free_.back();
    free_.pop_back();
    return number;
  }
  void give_back(std::uint32_t number) { free_.push_back(number); }

 private:
  std::uint32_t limit_;
  std::uint32_t next_ = 0;
  std::vector<std::uint32_t> free_;
};

inline Error no_room_for_probes() { return {ENOSPC, "the process has no room for more probes"}; }

/// The region of ProbeRecords, which targets map just after their control region. Offsets count
/// from the start of that.
struct RecordStore {
  RecordStore(SharedRegion records, agent::Geometry geometry)
      : region(std::move(records)),
        start(geometry.records_offset()),
        slots(start, geometry.control_size()) {}

  /// The slot is zeroed.
  Result<SlotCache::Slot> allocate(std::size_t size) {
    const auto slot = slots.allocate(size);
    if (!slot) return no_room_for_probes();
    std::memset(&at<std::uint8_t>(slot->offset), 0, slot->size);
    return *slot;
  }

  template <typename T>
  T& at(std::uint32_t offset) const {
    return *reinterpret_cast<T*>(region.bytes() + (offset - start));
  }

  SharedRegion region;
  std::size_t start;
  SlotCache slots;
  Numbers file_numbers{agent::kMaxFiles};
  Numbers binding_numbers{agent::kMaxBindings};
};

}  // namespace utracefs::probes
