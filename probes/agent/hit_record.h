#pragma once

#include "probes/agent/ring.h"
#include "probes/agent/stubs.h"
#include "probes/agent/thread.h"

#pragma GCC visibility push(hidden)

/// The steps of writing a hit that the quick and the full handlers share.
namespace utracefs::agent {

/// What precedes a hit's data: its header, and at a return its caller's address.
template <bool kAtReturn>
inline constexpr std::uint32_t kHitLead = sizeof(RecordHeader) + (kAtReturn ? 8 : 0);

[[gnu::always_inline]] inline const ProbeRecord& record_at(const Control& control,
                                                           std::uint32_t offset) {
  return *reinterpret_cast<const ProbeRecord*>(reinterpret_cast<const std::uint8_t*>(&control) +
                                               offset);
}

/// In the pool area, for a record that is kPooled. No pool is at 0.
inline std::uint32_t pool_of(const ProbeRecord& record) {
  return process.control->admitted[record.binding].load(std::memory_order_acquire);
}

/// Where its SieveSteps are, or 0.
[[gnu::always_inline]] inline std::uint32_t sieve_of(const ProbeRecord& record) {
  return record.sieve.load(std::memory_order_acquire);  // pairs with Bindings::set_sieve
}

/// For after the last read of a record. It fails only if a grace period was cut short.
[[gnu::always_inline]] inline bool check_still_live(const ProbeRecord& record) {
  if (record.magic == ProbeRecord::kLive) [[likely]]
    return true;
  process.data->stale_reads.fetch_add(1, std::memory_order_relaxed);
  return false;
}

/// For a record that is not kComplex. Each store is whole, and the next overwrites the excess.
[[gnu::always_inline]] inline void copy_registers(const HitFrame& frame, const ProbeRecord& record,
                                                  std::uint8_t* data) {
  const FetchOp* const end = record.ops() + record.op_count;
  for (const FetchOp* op = record.ops(); op != end; ++op) {
    __builtin_memcpy(data + op->at, &frame.registers[op->index], sizeof(std::uint64_t));
  }
}

/// At a function's entry.
[[gnu::always_inline]] inline std::uint16_t tail_call_flag(const HitFrame& frame) {
  return stub_at(frame.return_address()) != nullptr ? RecordHeader::kTailCall : 0;
}

/// Completes a hit whose time and data are in place.
[[gnu::always_inline]] inline void publish_hit(const Thread& thread, const ProbeRecord& record,
                                               RecordHeader* header, std::uint32_t size,
                                               std::uint16_t flags) {
  header->binding = record.binding;
  header->size = static_cast<std::uint16_t>(size);
  header->cpu = static_cast<std::uint16_t>(thread.cpu() | flags);
  commit(*thread.slot, header, size);
}

}  // namespace utracefs::agent

#pragma GCC visibility pop
