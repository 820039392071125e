#include "fs/fuse/inode_sweeper.h"

#include <linux/fuse.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <tuple>

namespace utracefs::fs {

void InodeSweeper::schedule() {
  using namespace std::chrono_literals;
  is_due_ = true;
  if (timer_.pending()) return;
  // A sweep looks at every inode, so the more there are, the rarer it is. A group that is defined
  // again before it keeps its inodes.
  const auto rest = std::max<std::chrono::microseconds>(250ms, 10us * inodes_.size());
  timer_.start(rest, [this] {
    is_due_ = false;
    sweep(UINT64_MAX);
  });
}

void InodeSweeper::sweep(std::uint64_t cursor) {
  constexpr std::size_t kInodesAtOnce = 256;
  prune_kernel_cache(inodes_.drop_dead(cursor, kInodesAtOnce));
  if (cursor != InodeTable::kRootNumber) {
    timer_.start({}, [this, cursor] { sweep(cursor); });
  } else if (is_due_) {
    schedule();
  }
}

// FUSE_NOTIFY_PRUNE, of Linux 6.18, which our libfuse does not know. Older kernels refuse it, and
// drop the names when they need the memory. Their FUSE_NOTIFY_INVAL_ENTRY is no way out: it waits,
// past SIGKILL, for a lock that a look-up holds while that waits for us. On the strand that is a
// deadlock, and on a thread of its own it becomes one when the daemon is killed.
void InodeSweeper::prune_kernel_cache(std::span<const std::uint64_t> numbers) const {
  constexpr int kNotifyPrune = 9;
  struct Prune {
    fuse_out_header header;
    std::uint32_t count;
    std::uint32_t padding = 0;
    std::uint64_t spare = 0;
  };
  if (numbers.empty() || device_ < 0) return;
  const auto length = static_cast<std::uint32_t>(sizeof(Prune) + numbers.size_bytes());
  Prune prune = {{length, kNotifyPrune, 0}, static_cast<std::uint32_t>(numbers.size())};
  const std::array<iovec, 2> parts = {
      {{&prune, sizeof prune}, {const_cast<std::uint64_t*>(numbers.data()), numbers.size_bytes()}}};
  std::ignore = ::writev(device_, parts.data(), parts.size());
}

}  // namespace utracefs::fs
