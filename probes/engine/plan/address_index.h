#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "probes/base/address.h"

namespace utracefs::probes {

/// Numbers, by addresses in a file's code. An address may have several.
///
/// Each block of code has a sorted array, so a look at a few neighbouring bytes touches little
/// memory.
class AddressIndex {
 public:
  void insert(ImageAddress address, std::uint32_t number) {
    std::vector<Entry>& block = blocks_[address.value / kBlockSize];
    const Entry entry{offset_of(address), number};
    block.insert(std::ranges::upper_bound(block, entry), entry);
  }
  /// It must be there.
  void erase(ImageAddress address, std::uint32_t number) {
    std::vector<Entry>& block = blocks_.at(address.value / kBlockSize);
    block.erase(std::ranges::lower_bound(block, Entry{offset_of(address), number}));
  }

  /// Whether `accept` holds for any number in `range`, which is short. It gets them by rising
  /// address, and must not change this index.
  template <typename Accept>
  bool any_in(Range<ImageAddress> range, Accept accept) const {
    for (ImageAddress at = range.begin; at < range.end;) {
      const std::uint32_t first = offset_of(at);
      const std::uint64_t size = std::min(kBlockSize - first, range.end - at);
      if (const auto block = blocks_.find(at.value / kBlockSize); block != blocks_.end()) {
        for (auto entry = std::ranges::lower_bound(block->second, first, {}, &Entry::offset);
             entry != block->second.end() && entry->offset < first + size; ++entry) {
          if (accept(entry->number)) return true;
        }
      }
      at = at + size;
    }
    return false;
  }

 private:
  static constexpr std::uint64_t kBlockSize = 1024;

  struct Entry {
    std::uint32_t offset;
    std::uint32_t number;

    friend auto operator<=>(Entry, Entry) = default;
  };

  static std::uint32_t offset_of(ImageAddress address) { return address.value % kBlockSize; }

  std::unordered_map<std::uint64_t, std::vector<Entry>> blocks_;
};

}  // namespace utracefs::probes
