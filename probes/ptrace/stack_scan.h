#pragma once

#include <map>
#include <span>
#include <vector>

#include "probes/arch/thread.h"
#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// Finds the signal frames on the stacks of a paused process, by their marks.
///
/// It may also find stale ones, in stack space that has been reused but not overwritten. Changing
/// those does no harm.
class SignalFrameScan {
 public:
  /// How far above a stack pointer it looks.
  static constexpr std::uint64_t kDeepestStack = 64 << 20;

  struct Frame {
    RemoteAddress ip_slot;
    RemoteAddress ip;
  };

  SignalFrameScan(const RemoteMemory& memory, std::vector<MapEntry> map)
      : memory_(memory), map_(std::move(map)) {}

  /// Scans the stack from `sp` up, and every stack that a frame on it returns to.
  Result<void> scan_from(RemoteAddress sp);
  const std::vector<Frame>& frames() const { return frames_; }

 private:
  Range<RemoteAddress> claim_stack(RemoteAddress sp);
  Result<SignalContext> context_at(RemoteAddress address,
                                   std::span<const std::uint8_t> known) const;
  Result<void> scan(Range<RemoteAddress> stack, std::vector<RemoteAddress>& stack_pointers);

  const RemoteMemory& memory_;
  std::vector<MapEntry> map_;
  std::map<RemoteAddress, RemoteAddress> scanned_;  ///< The begin of each range, by its end.
  std::vector<Frame> frames_;
};

}  // namespace utracefs::probes
