#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace utracefs::probes {

/// Hands out pieces of a shared region, and keeps its books outside that region.
///
/// Sizes are rounded up to powers of two, and a freed slot is the next of its size to be used.
/// Whoever frees a slot has waited for its readers.
class SlotCache {
 public:
  static constexpr std::uint32_t kMinSize = 64;

  struct Slot {
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
  };

  SlotCache(std::size_t begin, std::size_t end) : next_(begin), end_(end) {}

  std::optional<Slot> allocate(std::size_t wanted) {
    if (wanted > end_) return std::nullopt;
    const std::uint32_t size =
        std::bit_ceil(std::max(static_cast<std::uint32_t>(wanted), kMinSize));
    std::vector<std::uint32_t>& free = free_[std::countr_zero(size)];
    if (!free.empty()) {
      const Slot slot{free.back(), size};
      free.pop_back();
      return slot;
    }
    if (size > end_ - next_) return std::nullopt;
    next_ += size;
    return Slot{static_cast<std::uint32_t>(next_ - size), size};
  }

  void free(Slot slot) { free_[std::countr_zero(slot.size)].push_back(slot.offset); }

 private:
  std::size_t next_;
  std::size_t end_;
  std::array<std::vector<std::uint32_t>, 32> free_;
};

}  // namespace utracefs::probes
