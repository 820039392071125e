#pragma once

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

/// The writer's side of a thread's ring. All of it runs inside that thread's Section.
namespace utracefs::agent {

inline constexpr std::uint32_t kNoChunk = ~0U;

/// Takes the lowest free chunk below `limit`, which is the likeliest to be committed and cached.
std::uint32_t take_chunk(std::uint32_t limit);

/// Gives the slot its first chunk, unless it has one.
bool start_ring(ThreadSlot& slot);

/// Links a fresh chunk to the ring and returns its start, or null if the ring may not grow.
RecordHeader* extend_ring(ThreadSlot& slot);

/// Notes in the ring that a hit has found no room.
void note_gap(ThreadSlot& slot);

/// Room for an entry of up to `size` bytes in the present chunk, or null. Room for a link always
/// remains after it.
[[gnu::always_inline]] inline RecordHeader* reserve_in_chunk(const ThreadSlot& slot,
                                                             std::uint32_t size) {
  const std::uint32_t cursor = slot.cursor & process.chunk_mask;
  if (cursor % kChunkSize + size > kChunkSize - 2 * sizeof(RecordHeader)) [[unlikely]]
    return nullptr;
  std::uint8_t* const entry = process.chunks + cursor;
  machine::prefetch_to_write(entry + 512);  // the drain's CPU had these lines last
  if (entry == nullptr) __builtin_unreachable();
  return reinterpret_cast<RecordHeader*>(entry);
}

/// The same, in a new chunk if need be.
[[gnu::always_inline]] inline RecordHeader* reserve(ThreadSlot& slot, std::uint32_t size) {
  RecordHeader* const entry = reserve_in_chunk(slot, size);
  return entry != nullptr ? entry : extend_ring(slot);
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
