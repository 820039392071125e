#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "probes/base/address.h"

namespace utracefs::probes {

/// A set of addresses within a fixed range, at one bit each. Others are never members.
class AddressSet {
 public:
  explicit AddressSet(Range<ImageAddress> range) : range_(range), words_(range.size() / 64 + 1) {}

  bool contains(ImageAddress address) const {
    const std::uint64_t index = address - range_.begin;
    return index < range_.size() && (words_[index / 64] >> index % 64 & 1) != 0;
  }

  void insert(ImageAddress address) {
    const std::uint64_t index = address - range_.begin;
    if (index < range_.size()) words_[index / 64] |= std::uint64_t{1} << index % 64;
  }

  /// The least member in `within`, or else its end.
  ImageAddress first_in(Range<ImageAddress> within) const {
    const ImageAddress end = std::min(within.end, range_.end);
    for (ImageAddress at = std::max(within.begin, range_.begin); at < end;) {
      const std::uint64_t index = at - range_.begin;
      if (const std::uint64_t word = words_[index / 64] >> index % 64) {
        return std::min(at + static_cast<std::uint64_t>(std::countr_zero(word)), within.end);
      }
      at = at + (64 - index % 64);
    }
    return within.end;
  }

  bool intersects(Range<ImageAddress> range) const { return first_in(range) != range.end; }

 private:
  Range<ImageAddress> range_;
  std::vector<std::uint64_t> words_;
};

}  // namespace utracefs::probes
