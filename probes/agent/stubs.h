#pragma once

#include <atomic>

#include "probes/arch/agent.h"

#pragma GCC visibility push(hidden)

extern "C" const std::uint8_t utracefs_return_stubs[];
extern "C" utracefs::agent::StubRecord utracefs_stub_records[];

/// The table of return stubs. A stub is given out for good, so no one has to know when the last
/// thread has left it.
namespace utracefs::agent {

/// The record of the stub that holds `address`, or null.
inline const StubRecord* stub_at(std::uint64_t address) {
  const std::uint64_t number =
      (address - reinterpret_cast<std::uint64_t>(utracefs_return_stubs)) / StubRecord::kStubSize;
  return number < StubRecord::kCount ? &utracefs_stub_records[number] : nullptr;
}

/// Stub numbers plus 1, by open addressing. An entry never changes once it is set.
inline constexpr int kStubBucketBits = 18;
extern std::atomic<std::uint32_t> stub_buckets[1U << kStubBucketBits];

inline std::uint64_t stub_address(std::uint32_t entry) {
  return reinterpret_cast<std::uint64_t>(utracefs_return_stubs) +
         (entry - 1) * StubRecord::kStubSize;
}

/// Returns the bucket of the stub with these members, or else the empty one where it belongs.
[[gnu::always_inline]] inline std::atomic<std::uint32_t>& find_stub(std::uint64_t body,
                                                                    std::uint64_t return_address,
                                                                    std::uint16_t partial,
                                                                    std::uint32_t& entry) {
  constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;
  for (std::uint64_t bucket = (body << 17 ^ return_address) * kScatter >> (64 - kStubBucketBits);;
       bucket = (bucket + 1) % (1U << kStubBucketBits)) {
    entry = stub_buckets[bucket].load(std::memory_order_acquire);
    if (entry == 0) return stub_buckets[bucket];
    const StubRecord& found = utracefs_stub_records[entry - 1];
    if (found.body == body && found.return_address == return_address && found.partial == partial) {
      return stub_buckets[bucket];
    }
  }
}

/// The address of a stub that does what `wanted` says, or 0 if all are taken.
std::uint64_t stub_for(const StubRecord& wanted);

}  // namespace utracefs::agent

#pragma GCC visibility pop
