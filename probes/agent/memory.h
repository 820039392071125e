#pragma once

#include <sys/uio.h>

#include "probes/agent/thread.h"
#include "probes/agent/watched_memory.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Reads the program's memory without ever faulting.
///
/// It loads directly from watched memory: the live part of the thread's stack, and the executable.
/// For anything else it asks the kernel, unless a seccomp filter might object.
class Memory {
 public:
  Memory(const Thread& thread, const HitFrame& frame)
      : thread_(thread), direct_(thread.watched_stack, reinterpret_cast<std::uint64_t>(&frame)) {}

  /// How many bytes from `address` on can be loaded directly, while this object lasts. It may stop
  /// counting at `wanted`.
  std::uint64_t direct_bytes(std::uint64_t address, std::uint64_t wanted = 1) const {
    return direct_.available(address, wanted);
  }

  /// Returns how many bytes could be read.
  std::size_t read(std::uint64_t from, void* to, std::size_t size) const;

  /// Makes several reads in one call if all succeed. The length of one that fails becomes 0.
  void read_by_kernel(iovec* to, const iovec* from, std::size_t count) const;

 private:
  long ask_kernel(const iovec* to, const iovec* from, std::size_t count) const;

  const Thread& thread_;
  const DirectLoads direct_;
};

}  // namespace utracefs::agent

#pragma GCC visibility pop
