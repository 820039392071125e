#include "probes/agent/memory.h"

namespace utracefs::agent {

std::optional<std::uint64_t> Memory::load_slowly(std::uint64_t from) const {
  std::uint64_t word = 0;
  const auto load = [&](std::uint64_t /*available*/) {
    return machine::guarded_load(guard_, from, word);
  };
  return try_directly(from, sizeof word, load) ? std::optional(word) : std::nullopt;
}

bool Memory::copy_slowly(std::uint64_t from, void* to, std::uint64_t size) const {
  return try_directly(from, size, [&](std::uint64_t /*available*/) {
    return machine::guarded_copy(guard_, from, to, size);
  });
}

long Memory::ask_kernel(const iovec* to, const iovec* from, std::size_t count) const {
  // Any thread with this address space will do, and the first may have exited.
  const std::int32_t tid = thread_.announced_tid != 0 ? thread_.announced_tid : thread_.tid;
  const long done = handler_call(HandlerCall::kReadMemory, tid & ~Owner::kOtherProcess, to, count,
                                 from, count, 0);
  if (done == -ENOSYS || done == -EPERM) report_shortfall(GuardReport::kFetchForbidden);
  return done < 0 ? 0 : done;
}

std::size_t Memory::read(std::uint64_t from, void* to, std::size_t size) const {
  if (copy(from, to, size)) return size;
  if (from < kPageSize) return 0;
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
