#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// Finds the instruction pointers that signals have saved in a process's memory, by the mark that
/// follows each: in signal frames, and in the copies of their registers that a scheduler keeps.
///
/// It may also find stale ones, in memory that has been reused but not overwritten. Changing those
/// does no harm.
class FrameScan {
 public:
  using Wanted = std::function<bool(RemoteAddress ip)>;

  FrameScan(const RemoteMemory& memory, Wanted is_wanted)
      : memory_(memory), is_wanted_(std::move(is_wanted)) {}

  /// Skips pages that cannot be read. Fails only if the process has gone.
  Result<void> search(Range<RemoteAddress> range);
  /// Where the wanted instruction pointers were found.
  const std::vector<RemoteAddress>& slots() const { return slots_; }

  /// The instruction pointer that is saved at `slot` now, or 0 if none is.
  RemoteAddress saved_at(RemoteAddress slot) const;

 private:
  void search_block(RemoteAddress address);

  const RemoteMemory& memory_;
  Wanted is_wanted_;
  std::vector<std::uint64_t> block_;
  std::vector<RemoteAddress> slots_;
};

}  // namespace utracefs::probes
