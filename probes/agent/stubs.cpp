#include "probes/agent/stubs.h"

namespace utracefs::agent {
namespace {

constexpr int kBucketBits = 18;
static_assert(1U << kBucketBits > StubRecord::kCount, "a search must end at an empty bucket");

/// Stub numbers plus 1, by open addressing. An entry never changes once it is set.
std::atomic<std::uint32_t> stub_buckets[1U << kBucketBits];
std::atomic<std::uint32_t> stubs_taken;

std::uint64_t stub_address(std::uint32_t entry) {
  return reinterpret_cast<std::uint64_t>(utracefs_return_stubs) +
         (entry - 1) * StubRecord::kStubSize;
}

}  // namespace

std::uint64_t stub_for(const StubRecord& wanted) {
  constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;
  std::uint64_t bucket =
      ((wanted.body << 17) ^ wanted.return_address) * kScatter >> (64 - kBucketBits);
  std::uint32_t fresh = 0;
  for (;; bucket = (bucket + 1) % (1U << kBucketBits)) {
    std::uint32_t entry = stub_buckets[bucket].load(std::memory_order_acquire);
    if (entry == 0) [[unlikely]] {
      if (fresh == 0) {
        if (stubs_taken.load(std::memory_order_relaxed) >= StubRecord::kCount) return 0;
        fresh = stubs_taken.fetch_add(1) + 1;
        if (fresh > StubRecord::kCount) return 0;
        utracefs_stub_records[fresh - 1] = wanted;
      }
      // Releases the record to the acquire above.
      if (stub_buckets[bucket].compare_exchange_strong(entry, fresh)) return stub_address(fresh);
    }
    const StubRecord& found = utracefs_stub_records[entry - 1];
    if (found.body == wanted.body && found.return_address == wanted.return_address &&
        found.partial == wanted.partial) {
      return stub_address(entry);
    }
  }
}

}  // namespace utracefs::agent
