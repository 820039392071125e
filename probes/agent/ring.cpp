#include "probes/agent/ring.h"

#include <linux/futex.h>

#include <ctime>

#include "probes/agent/permissions.h"

namespace utracefs::agent {
namespace {

/// A ring longer than this keeps to the first eighth of the chunks. That leaves some for the other
/// threads, and bounds the backlog that a read of the trace has to work off.
constexpr std::uint32_t kModestChunks = 18;

std::uint32_t chunks_held(const ThreadSlot& slot) {
  return slot.chunks_taken - slot.chunks_freed.load(std::memory_order_relaxed);
}

std::uint32_t take_further_chunk(const ThreadSlot& slot) {
  const std::uint32_t held = chunks_held(slot);
  if (held >= kMaxChunksPerThread) return kNoChunk;
  return take_chunk(process.geometry.chunks() / (held < kModestChunks ? 1 : 8));
}

/// For Settings::wait_when_full. Once the drain has not come for a second, nobody waits until it
/// is back.
std::uint32_t wait_for_chunk(ThreadSlot& slot) {
  constexpr int kMostNaps = 1000;
  const timespec nap{0, 1'000'000};
  std::atomic<std::uint32_t>& is_away = process.data->guard.drain_is_away;
  for (int naps = 0; naps < kMostNaps; ++naps) {
    // The drain frees nothing of a ring that has only the chunk being written.
    const bool may_shrink = chunks_held(slot) > 1;
    const std::uint32_t chunk = take_further_chunk(slot);
    if (chunk != kNoChunk || !may_shrink || is_away != 0 || !process.engine_lives() ||
        handler_call(HandlerCall::kFutex, &slot.chunks_freed, FUTEX_WAIT, slot.chunks_freed.load(),
                     &nap) == -ENOSYS) {
      return chunk;
    }
  }
  is_away = 1;
  return kNoChunk;
}

}  // namespace

std::uint32_t take_chunk(std::uint32_t limit) {
  for (std::uint32_t word = 0; word * 64 < limit; ++word) {
    std::atomic<std::uint64_t>& in_use = process.data->chunks_in_use[word];
    std::uint64_t bits = in_use.load(std::memory_order_relaxed);
    while (~bits != 0) {
      const auto bit = static_cast<std::uint32_t>(__builtin_ctzll(~bits));
      if (word * 64 + bit >= limit) return kNoChunk;
      // Pairs with the release in probes::free_chunk.
      if (in_use.compare_exchange_weak(bits, bits | std::uint64_t{1} << bit)) {
        return word * 64 + bit;
      }
    }
  }
  return kNoChunk;
}

bool start_ring(ThreadSlot& slot) {
  if (slot.first_chunk.load(std::memory_order_relaxed) != 0) return true;
  const std::uint32_t chunk = take_chunk(process.geometry.chunks());
  if (chunk == kNoChunk) return false;
  slot.chunks_taken = 1;
  slot.cursor = chunk * kChunkSize;
  slot.head.store(slot.cursor, std::memory_order_relaxed);
  slot.first_chunk.store(chunk + 1, std::memory_order_release);  // pairs with RingReader::begin
  return true;
}

void note_gap(ThreadSlot& slot) {
  const std::uint32_t cursor = slot.cursor & process.chunk_mask;
  const std::uint32_t room = kChunkSize - cursor % kChunkSize;
  if (room < 2 * sizeof(RecordHeader)) {
    const std::uint32_t gap = slot.gap & process.chunk_mask;
    if (gap < cursor) ++reinterpret_cast<RecordHeader*>(process.chunks + gap)->time;
    return;
  }
  const auto size = static_cast<std::uint16_t>(room - sizeof(RecordHeader));
  auto* const entry = reinterpret_cast<RecordHeader*>(process.chunks + cursor);
  *entry = {RecordHeader::kGap, size, 0, 1};
  slot.gap = cursor;
  commit(slot, entry, size);
}

RecordHeader* extend_ring(ThreadSlot& slot) {
  if (!process.engine_lives()) {
    gate.close();
    return nullptr;
  }
  const std::uint32_t chunk =
      process.guard().wait_when_full != 0 ? wait_for_chunk(slot) : take_further_chunk(slot);
  if (chunk == kNoChunk) return nullptr;
  ++slot.chunks_taken;

  const std::uint32_t cursor = slot.cursor & process.chunk_mask;
  const std::uint32_t start = chunk * kChunkSize;
  if (cursor % kChunkSize <= kChunkSize - sizeof(RecordHeader)) {
    *reinterpret_cast<RecordHeader*>(process.chunks + cursor) = {RecordHeader::kLink,
                                                                 sizeof(RecordHeader), 0, start};
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  slot.cursor = start;
  return reinterpret_cast<RecordHeader*>(process.chunks + start);
}

}  // namespace utracefs::agent
