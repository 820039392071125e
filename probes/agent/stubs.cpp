#include "probes/agent/stubs.h"

namespace utracefs::agent {
namespace {

std::atomic<std::uint32_t> stubs_taken;

}  // namespace

static_assert(1U << kStubBucketBits > StubRecord::kCount, "a search must end at an empty bucket");
[[gnu::section(".bss.large")]] std::atomic<std::uint32_t> stub_buckets[1U << kStubBucketBits];

std::uint64_t stub_for(const StubRecord& wanted) {
  for (std::uint32_t fresh = 0;;) {
    std::uint32_t entry = 0;
    auto& bucket = find_stub(wanted.body, wanted.return_address, wanted.partial, entry);
    if (entry != 0) return stub_address(entry);
    if (fresh == 0) {
      if (stubs_taken.load(std::memory_order_relaxed) >= StubRecord::kCount) return 0;
      fresh = stubs_taken.fetch_add(1) + 1;
      if (fresh > StubRecord::kCount) return 0;
      utracefs_stub_records[fresh - 1] = wanted;
    }
    // Releases the record to the acquire in find_stub.
    if (bucket.compare_exchange_strong(entry, fresh)) return stub_address(fresh);
  }
}

}  // namespace utracefs::agent
