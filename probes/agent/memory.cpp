#include "probes/agent/memory.h"

namespace utracefs::agent {

std::uint64_t Memory::direct_bytes(std::uint64_t address) const {
  if (process.protected_memory.load(std::memory_order_relaxed)) return 0;
  const auto lowest = reinterpret_cast<std::uint64_t>(&frame_);
  if (thread_.stack.contains(lowest) && Span{lowest, thread_.stack.end}.contains(address)) {
    return thread_.stack.end - address;
  }
  const Span* first = process.control->readable;
  std::uint32_t count = process.control->readable_count.load(std::memory_order_acquire);
  while (count != 0) {
    const Span& middle = first[count / 2];
    if (middle.contains(address)) return middle.end - address;
    if (address < middle.begin) {
      count /= 2;
    } else {
      first = &middle + 1;
      count -= count / 2 + 1;
    }
  }
  return 0;
}

long Memory::ask_kernel(const iovec* to, const iovec* from, std::size_t count) const {
  if (!process.may_read_by_kernel()) return 0;
  // Any thread with this address space will do, and the first may have exited.
  const std::int32_t tid = thread_.announced_tid != 0 ? thread_.announced_tid : thread_.tid;
  const long done = system_call(SYS_process_vm_readv, tid, to, count, from, count, 0);
  return done < 0 ? 0 : done;
}

std::size_t Memory::read(std::uint64_t from, void* to, std::size_t size) const {
  if (direct_bytes(from) >= size) {
    machine::copy_bytes(to, reinterpret_cast<const void*>(from), size);
    return size;
  }
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};
  return static_cast<std::size_t>(ask_kernel(&local, &remote, 1));
}

void Memory::read_by_kernel(iovec* to, const iovec* from, std::size_t count) const {
  std::size_t next = 0;
  while (next < count) {
    auto done = static_cast<std::size_t>(ask_kernel(to + next, from + next, count - next));
    while (next < count && done >= to[next].iov_len) done -= to[next++].iov_len;
    if (next < count) to[next++].iov_len = 0;
  }
}

}  // namespace utracefs::agent
