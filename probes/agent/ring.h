#pragma once

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

/// The writer's side of a thread's ring. All of it runs inside that thread's Section.
namespace utracefs::agent {

/// Gives the slot its first chunk, unless it has one.
bool start_ring(ThreadSlot& slot);

/// Links a fresh chunk to the ring and returns its start, or null if the ring may not grow.
RecordHeader* extend_ring(ThreadSlot& slot);

/// Room for an entry of up to `size` bytes, or null. Room for a link always remains after it.
[[gnu::always_inline]] inline RecordHeader* reserve(ThreadSlot& slot, std::uint32_t size) {
  const std::uint32_t cursor = slot.cursor & process.chunk_mask;
  if (cursor % kChunkSize + size > kChunkSize - 2 * sizeof(RecordHeader)) [[unlikely]] {
    return extend_ring(slot);
  }
  return reinterpret_cast<RecordHeader*>(process.chunks + cursor);
}

[[gnu::always_inline]] inline void commit(ThreadSlot& slot, RecordHeader* entry,
                                          std::uint32_t size) {
  const auto end = static_cast<std::uint32_t>(reinterpret_cast<std::uint8_t*>(entry) -
                                              process.chunks + padded(size));
  slot.cursor = end;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  slot.head.store(end, std::memory_order_release);  // pairs with the acquire in RingReader::begin
}

}  // namespace utracefs::agent

#pragma GCC visibility pop
