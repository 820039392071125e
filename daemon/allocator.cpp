// The daemon's allocator is jemalloc. It keeps objects of one size together, so a pass over many
// events misses the cache less. Sanitized builds have their own allocator, and leave this out.

#include <jemalloc/jemalloc.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdint>
#include <string>

/// To give freed pages back at once would slow each target's start. Large arrays do go back at
/// once, since an idle daemon would keep those of its last batch. The answer to a read by `cat`
/// must not count as large, or each would fault its pages in. Threads cache only small objects.
const char* malloc_conf = "narenas:1,dirty_decay_ms:1000,oversize_threshold:524288,tcache_max:2048";

/// jemalloc has none of its own, and an idle daemon would keep its freed pages. They stay if they
/// are no more than `pad` bytes.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int malloc_trim(std::size_t pad) noexcept {
  const std::string arenas = std::to_string(MALLCTL_ARENAS_ALL);
  std::uint64_t epoch = 0;  // writing it refreshes the counts
  mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch);
  std::size_t freed_pages = SIZE_MAX;
  std::size_t size = sizeof freed_pages;
  mallctl(("stats.arenas." + arenas + ".pdirty").c_str(), &freed_pages, &size, nullptr, 0);
  if (freed_pages <= pad / static_cast<std::size_t>(::getpagesize())) return 0;
  return mallctl(("arena." + arenas + ".purge").c_str(), nullptr, nullptr, nullptr, 0) == 0 ? 1 : 0;
}
