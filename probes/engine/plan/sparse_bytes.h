#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>

#include "probes/base/address.h"

namespace utracefs::probes {

/// A set of bytes of a file's code, for short ranges. It takes memory only where it has members.
class SparseBytes {
 public:
  void insert(Range<ImageAddress> range) {
    for_each_word(range, [this](std::uint64_t word, std::uint64_t bits) { words_[word] |= bits; });
  }
  void erase(Range<ImageAddress> range) {
    for_each_word(range, [this](std::uint64_t word, std::uint64_t bits) { words_[word] &= ~bits; });
  }
  bool intersects(Range<ImageAddress> range) const {
    bool found = false;
    for_each_word(range, [&](std::uint64_t word, std::uint64_t bits) {
      const auto entry = words_.find(word);
      found = found || (entry != words_.end() && (entry->second & bits) != 0);
    });
    return found;
  }

 private:
  static constexpr std::uint64_t kBits = 64;

  template <typename Visit>
  static void for_each_word(Range<ImageAddress> range, Visit visit) {
    for (std::uint64_t at = range.begin.value; at < range.end.value;) {
      const std::uint64_t count = std::min(kBits - at % kBits, range.end.value - at);
      visit(at / kBits, ~std::uint64_t{0} >> (kBits - count) << at % kBits);
      at += count;
    }
  }

  std::unordered_map<std::uint64_t, std::uint64_t> words_;
};

}  // namespace utracefs::probes
