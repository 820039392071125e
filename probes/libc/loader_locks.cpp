#include "probes/libc/loader_locks.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace utracefs::probes {
namespace {

bool starts_with_recursive_mutex(std::span<const std::uint8_t> bytes) {
  pthread_mutex_t mutex;
  if (bytes.size() < sizeof mutex) return false;
  std::memcpy(&mutex, bytes.data(), sizeof mutex);
  const auto& fields = mutex.__data;
  return fields.__kind == PTHREAD_MUTEX_RECURSIVE && fields.__list.__prev == nullptr &&
         fields.__list.__next == nullptr;
}

}  // namespace

std::optional<LoaderLocks> LoaderLocks::find(Range<RemoteAddress> holder,
                                             const RemoteMemory& memory) {
  constexpr std::uint64_t kLargestHolder = 64 << 10;
  std::vector<std::uint8_t> bytes(std::min(holder.size(), kLargestHolder));
  if (!memory.read(holder.begin, bytes)) return std::nullopt;
  for (std::size_t at = 0; at < bytes.size(); at += alignof(pthread_mutex_t)) {
    LoaderLocks locks;
    locks.first_ = holder.begin + at;
    for (auto rest = std::span(bytes).subspan(at); starts_with_recursive_mutex(rest);
         rest = rest.subspan(sizeof(pthread_mutex_t))) {
      ++locks.count_;
    }
    if (locks.count_ >= 2) return locks;
  }
  return std::nullopt;
}

bool LoaderLocks::are_free_from(std::size_t first, const RemoteMemory& memory) const {
  for (std::size_t i = first; i < count_; ++i) {
    const auto mutex = memory.load<pthread_mutex_t>(first_ + i * sizeof(pthread_mutex_t));
    // Without libpthread, older loaders only count.
    if (!mutex || mutex->__data.__lock != 0 || mutex->__data.__count != 0) return false;
  }
  return true;
}

}  // namespace utracefs::probes
