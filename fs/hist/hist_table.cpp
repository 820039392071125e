#include "fs/hist/hist_table.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace utracefs::fs {
namespace {

constexpr std::size_t kFirstBuckets = 64;
/// At least. Each collision is a mispredicted branch, and a bucket is only four bytes.
constexpr std::size_t kBucketsPerEntry = 8;

std::uint64_t mix_word(std::uint64_t word) {
  constexpr std::uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  word *= kOddMultiplier;
  word = (word ^ (word >> 32)) * kOddMultiplier;
  return word ^ (word >> 32);
}

/// Keys are a few words long, for which a call of memcmp costs more than the comparison.
bool same_key(HistTable::Key a, HistTable::Key b) {
  return std::ranges::equal(a, b, [](std::uint64_t x, std::uint64_t y) { return x == y; });
}

}  // namespace

void HistTable::Text::assign(std::string_view bytes) {
  size_ = static_cast<std::uint8_t>(std::min(bytes.size(), bytes_.size()));
  if (size_ != 0) std::memmove(bytes_.data(), bytes.data(), size_);
}

HistTable::HistTable(std::size_t capacity, Shape shape)
    : capacity_(capacity),
      shape_(shape),
      seed_(mix_word(std::random_device()())),
      buckets_(kFirstBuckets, kNoEntry) {}

std::size_t HistTable::bucket_of(Key wanted) const {
  std::uint64_t hash = seed_;
  for (const std::uint64_t word : wanted) hash = mix_word(hash ^ word);
  const std::size_t mask = buckets_.size() - 1;
  std::size_t bucket = hash & mask;
  while (buckets_[bucket] != kNoEntry && !same_key(key(buckets_[bucket]), wanted)) {
    bucket = (bucket + 1) & mask;
  }
  return bucket;
}

HistTable::Entry HistTable::find(Key key) const { return buckets_[bucket_of(key)]; }

HistTable::Entry HistTable::hit(Key key) {
  const Entry entry = find(key);
  if (entry == kNoEntry && entries_.size() == capacity_) {
    ++totals.dropped;
    return kNoEntry;
  }
  ++totals.hits;
  return entry == kNoEntry ? add(key) : entry;
}

HistTable::Entry HistTable::add(Key added) {
  if (kBucketsPerEntry * entries_.size() == buckets_.size()) {
    buckets_.assign(2 * buckets_.size(), kNoEntry);
    for (const Entry old : entries_) buckets_[bucket_of(key(old))] = old;
  }
  const auto entry = static_cast<Entry>(words_.size());
  words_.push_back((std::uint64_t{entries_.size()} << 32) | added.size());
  words_.resize(words_.size() + shape_.numbers);
  words_.insert(words_.end(), added.begin(), added.end());
  texts_.resize(texts_.size() + shape_.texts);
  entries_.push_back(entry);
  buckets_[bucket_of(added)] = entry;
  return entry;
}

void HistTable::clear() { *this = HistTable(capacity_, shape_); }

}  // namespace utracefs::fs
