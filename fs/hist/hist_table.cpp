#include "fs/hist/hist_table.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace utracefs::fs {
namespace {

constexpr std::size_t kFirstBuckets = 64;
/// At least. Each collision is a mispredicted branch, and a bucket is only four bytes.
constexpr std::size_t kBucketsPerEntry = 8;

}  // namespace

void HistTable::Text::assign(std::string_view bytes) {
  size_ = static_cast<std::uint8_t>(std::min(bytes.size(), bytes_.size()));
  if (size_ != 0) std::memmove(bytes_.data(), bytes.data(), size_);
}

HistTable::HistTable(std::size_t capacity, Shape shape)
    : capacity_(capacity),
      shape_(shape),
      seed_(mix(std::random_device()())),
      buckets_(kFirstBuckets, kNoEntry) {}

HistTable::Entry HistTable::add(Key added, std::uint64_t hits) {
  if (entries_.size() == capacity_) {
    totals.dropped += hits;
    return kNoEntry;
  }
  totals.hits += hits;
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

void HistTable::clear() {
  const std::uint64_t clearings = clearings_ + 1;
  *this = HistTable(capacity_, shape_);
  clearings_ = clearings;
}

}  // namespace utracefs::fs
