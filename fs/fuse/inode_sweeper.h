#pragma once

#include <cstdint>
#include <span>

#include "fs/fuse/inode_table.h"
#include "probes/base/loop.h"

namespace utracefs::fs {

/// Frees the inodes of removed events and instances, in batches behind the removals.
///
/// Left alone, the kernel would keep their names, and so we their inodes, until memory ran short.
class InodeSweeper {
 public:
  InodeSweeper(Loop& loop, InodeTable& inodes) : inodes_(inodes), timer_(loop) {}

  /// Gives it /dev/fuse, or -1 when that is closed.
  void connect(int device) { device_ = device; }
  /// Some node may have died.
  void schedule();

 private:
  void sweep(std::uint64_t cursor);
  void prune_kernel_cache(std::span<const std::uint64_t> numbers) const;

  InodeTable& inodes_;
  Timer timer_;
  int device_ = -1;
  bool is_due_ = false;
};

}  // namespace utracefs::fs
