#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace utracefs::fs {

/// A histogram's entries: for each key, some numbers and some short texts, all zero at first.
///
/// Memory grows with the entries, up to a fixed count. Targets choose the keys, so the hash has a
/// seed that they cannot know.
class HistTable {
 public:
  using Key = std::span<const std::uint64_t>;
  /// Stays valid until clear().
  enum class Entry : std::uint32_t {};
  /// Not a std::optional, which GCC returns through memory, at a tenth of a record's whole cost.
  static constexpr Entry kNoEntry{~std::uint32_t{0}};

  struct Shape {
    std::size_t numbers = 0;
    std::size_t texts = 0;

    friend bool operator==(Shape, Shape) = default;
  };

  /// Holds up to 255 bytes, and never moves, so that a view of it cannot dangle.
  class Text {
   public:
    std::string_view view() const { return {bytes_.data(), size_}; }
    void assign(std::string_view bytes);

   private:
    std::uint8_t size_ = 0;
    std::array<char, 255> bytes_{};
  };

  struct Totals {
    std::uint64_t hits = 0;
    std::uint64_t dropped = 0;  ///< Had a new key when the table was full.
    std::uint64_t lost = 0;     ///< Never reached the histogram.
  };

  HistTable(std::size_t capacity, Shape shape);

  [[gnu::always_inline]] Entry find(Key key) const { return buckets_[bucket_of(key)]; }
  /// Finds or adds the entry, unless the table is full, and counts the hits in `totals`.
  [[gnu::always_inline]] Entry hit(Key key, std::uint64_t hits = 1) {
    const Entry entry = find(key);
    if (entry == kNoEntry) return add(key, hits);
    totals.hits += hits;
    return entry;
  }
  void clear();
  std::uint64_t clearings() const { return clearings_; }

  /// Valid until the next hit().
  std::span<std::uint64_t> numbers(Entry entry) {
    return {&words_[start(entry) + kHeaderWords], shape_.numbers};
  }
  std::uint64_t number(Entry entry, std::size_t index) const {
    return words_[start(entry) + kHeaderWords + index];
  }
  Text& text(Entry entry, std::size_t index) { return texts_[first_text(entry) + index]; }
  const Text& text(Entry entry, std::size_t index) const {
    return texts_[first_text(entry) + index];
  }
  Key key(Entry entry) const {
    return {words_.data() + start(entry) + kHeaderWords + shape_.numbers,
            static_cast<std::uint32_t>(words_[start(entry)])};
  }

  /// Oldest first.
  const std::vector<Entry>& entries() const { return entries_; }
  std::size_t capacity() const { return capacity_; }
  Shape shape() const { return shape_; }

  Totals totals;

 private:
  /// An entry in `words_` is its ordinal << 32 | its key's length, its numbers, and its key.
  static constexpr std::size_t kHeaderWords = 1;

  static std::size_t start(Entry entry) { return static_cast<std::size_t>(entry); }
  std::size_t first_text(Entry entry) const { return (words_[start(entry)] >> 32) * shape_.texts; }
  static std::uint64_t mix(std::uint64_t word) {
    const __uint128_t product = __uint128_t{word} * 0x9e3779b97f4a7c15;
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  }
  /// The bucket that holds `wanted`, or else the vacant one where it belongs.
  [[gnu::always_inline]] std::size_t bucket_of(Key wanted) const {
    std::uint64_t hash = seed_;
    for (const std::uint64_t word : wanted) hash = mix(hash ^ word);
    const std::size_t mask = buckets_.size() - 1;
    std::size_t bucket = mix(hash) & mask;
    // With a comparator, the few words of a key are compared in line, not by memcmp.
    while (buckets_[bucket] != kNoEntry &&
           !std::ranges::equal(key(buckets_[bucket]), wanted, std::equal_to())) {
      bucket = (bucket + 1) & mask;
    }
    return bucket;
  }
  Entry add(Key added, std::uint64_t hits);

  std::size_t capacity_;
  Shape shape_;
  std::uint64_t seed_;
  std::uint64_t clearings_ = 0;
  std::vector<Entry> buckets_;  ///< A power of two.
  std::vector<Entry> entries_;
  std::vector<std::uint64_t> words_;
  std::deque<Text> texts_;
};

}  // namespace utracefs::fs
