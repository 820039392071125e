#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fs/filter/hit_fields.h"
#include "fs/hist/histogram.h"
#include "probes/sieve.h"

namespace utracefs::fs {

/// A histogram as targets count it: its part of a Sieve, and the way from their counts to its
/// table.
///
/// It may outlast the histogram, on any thread. What it gets after that has been cleared or removed
/// is from before then, and is dropped.
class HistTally {
 public:
  /// Empty unless it only counts and sums integers, by keys that are integers or the thread's.
  static std::optional<HistTally> of(const Histogram& histogram, const HitFields& fields);

  const probes::Sieve::Part& part() const { return part_; }
  /// `keys` and `sums` are the part's. Under the DrainLock.
  void add(const probes::Task& task, std::uint64_t hits, std::span<const std::uint64_t> keys,
           std::span<const std::uint64_t> sums) const;

 private:
  explicit HistTally(const Histogram& histogram);

  probes::Sieve::Part part_;
  /// By key of the histogram: those that the thread decides. The others are the part's.
  std::vector<std::optional<Expression>> thread_keys_;
  std::optional<std::size_t> comm_slot_;
  std::weak_ptr<HistTable> table_;
  std::uint64_t clearings_;
  Instance* instance_;  ///< It outlasts the table.
};

}  // namespace utracefs::fs
