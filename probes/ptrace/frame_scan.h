#pragma once

#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// Addresses that may be stored with nothing to show what for, as by a scheduler that keeps an
/// interrupted thread's registers in a form of its own.
class StrayAddresses {
 public:
  void watch(RemoteAddress address);
  bool is_watched(std::uint64_t word) const {
    return sieve_[word % kSieveSize] && watched_.contains({word});
  }
  void note_found(RemoteAddress address) { found_.insert(address); }
  const std::set<RemoteAddress>& found() const { return found_; }

 private:
  static constexpr std::size_t kSieveSize = 1 << 20;

  std::vector<bool> sieve_ = std::vector<bool>(kSieveSize);
  std::set<RemoteAddress> watched_;
  std::set<RemoteAddress> found_;
};

/// Finds the instruction pointers that signals have saved in a process's memory, by the mark that
/// follows each: in signal frames, and in the copies of their registers that a scheduler keeps.
///
/// It may also find stale ones, in memory that has been reused but not overwritten. Changing those
/// does no harm.
class FrameScan {
 public:
  using Wanted = std::function<bool(RemoteAddress ip)>;

  FrameScan(const RemoteMemory& memory, Wanted is_wanted, StrayAddresses* strays = nullptr)
      : memory_(memory), is_wanted_(std::move(is_wanted)), strays_(strays) {}

  /// Skips pages that cannot be read. Fails only if the process has gone.
  Result<void> search(Range<RemoteAddress> range);
  /// Where the wanted instruction pointers were found.
  const std::vector<RemoteAddress>& slots() const { return slots_; }

  /// Where a watched address was found outside a signal's frame.
  const std::vector<RemoteAddress>& stray_slots() const { return stray_slots_; }

  /// The instruction pointer that is saved at `slot` now, or 0 if none is.
  RemoteAddress saved_at(RemoteAddress slot) const;

 private:
  void search_block(RemoteAddress address);

  const RemoteMemory& memory_;
  Wanted is_wanted_;
  StrayAddresses* strays_;
  std::vector<std::uint64_t> block_;
  std::vector<RemoteAddress> slots_;
  std::vector<RemoteAddress> stray_slots_;
};

}  // namespace utracefs::probes
