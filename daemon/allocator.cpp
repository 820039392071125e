// The daemon's allocator is jemalloc. It keeps objects of one size together, so a pass over many
// events misses the cache less. Sanitized builds have their own allocator, and leave this out.

#include <jemalloc/jemalloc.h>
#include <malloc.h>

#include <string>

/// To give freed pages back at once would slow each target's start. Large arrays do go back at
/// once, since an idle daemon would keep those of its last batch. Threads cache only small objects.
const char* malloc_conf = "narenas:1,dirty_decay_ms:1000,oversize_threshold:131072,tcache_max:2048";

/// jemalloc has none of its own, and an idle daemon would keep its freed pages.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int malloc_trim(std::size_t /*pad*/) noexcept {
  const std::string purge = "arena." + std::to_string(MALLCTL_ARENAS_ALL) + ".purge";
  return mallctl(purge.c_str(), nullptr, nullptr, nullptr, 0) == 0 ? 1 : 0;
}
