#include "probes/agent/tally.h"

#include <bit>

#include "probes/abi/offsets.h"
#include "probes/agent/ring.h"

namespace utracefs::agent {
namespace {

/// A thread starts with a tally that touches two pages, and most never need more.
constexpr std::uint32_t kFewBuckets = 512;
constexpr std::uint32_t kFewCells = 128;
constexpr std::uint32_t kManyBuckets = kChunkSize / sizeof(std::uint32_t);
/// Keys that never repeat would otherwise make a new cell for each hit.
constexpr std::uint32_t kTallyPatience = 8 * kMaxCellsPerThread;
static_assert(kManyBuckets == 1U << (64 - TALLY_HASH_SHIFT) && kManyBuckets > kMaxCellsPerThread);

/// Fails if the stamps are unknown, or from different clocks.
bool read_duration(const SieveStep& step, std::uint64_t end, std::uint64_t& value) {
  const std::uint64_t start = value;
  if (start == 0 || start > end || (start ^ end) >= RecordHeader::kNanoseconds) return false;
  value = end - start;
  if (end < RecordHeader::kNanoseconds) {
    value = static_cast<std::uint64_t>(__uint128_t{value} * step.mask >> SieveStep::kRateBits);
  }
  value -= step.bias;
  return true;
}

[[gnu::always_inline]] inline bool read_value(const Thread& thread, const SieveStep& step,
                                              const SieveInput& input, std::uint64_t& value) {
  if (step.source == SieveStep::Source::kRegister) [[likely]] {
    value = input.frame.registers[step.at];
  } else if (step.source == SieveStep::Source::kCpu) {
    value = thread.cpu();
  } else {
    if (input.data == nullptr) return false;
    __builtin_memcpy(&value, input.data + step.at, sizeof value);
    if (step.source == SieveStep::Source::kDuration) return read_duration(step, input.time, value);
  }
  value = step.value_of(value);
  return true;
}

/// Returns whether the hit is one to count.
bool run_steps(const Thread& thread, const std::uint8_t* next, const SieveInput& input,
               Share& share) {
  using Op = SieveStep::Op;
  std::uint64_t marks = 0;
  std::uint32_t keys = 0;
  std::uint32_t sums = 0;
  for (;;) {
    const auto& step = *reinterpret_cast<const SieveStep*>(next);
    const Op op = step.op;
    if (op > Op::kSum) {
      if (op == Op::kRecord) return false;
      marks |= step.operand;
      if (op == Op::kCount) break;
      next += sizeof step;
      continue;
    }
    std::uint64_t value = 0;
    if (!read_value(thread, step, input, value)) return false;
    if (op == Op::kTest) {
      next += step.skip[value <= step.operand ? 1 : 0];
      continue;
    }
    next += sizeof step;
    if (op == Op::kLog2 && value != 0) value = std::bit_width(value - 1);
    if (op == Op::kBuckets) value -= value % step.operand;
    (op == Op::kSum ? share.sums[sums++] : share.keys[keys++]) = value;
  }
  share.tag = marks;
  share.key_count = keys;
  share.sum_count = sums;
  return true;
}

/// Returns the bucket of the share's cell, or else the empty one where that belongs. Null if the
/// program has written over the buckets.
[[gnu::always_inline]] inline std::uint32_t* find_bucket(const Tally& tally, const Share& share,
                                                         Cell*& cell) {
  std::uint64_t hash = 0;
  for (std::uint32_t i = 0; i < share.key_count; ++i) hash = (hash ^ share.keys[i]) * HASH_SCATTER;
  // Sieves have consecutive serial numbers, which need no scattering.
  hash = (hash >> TALLY_HASH_SHIFT) + (share.tag >> TALLY_TAG_SHIFT);
  for (std::uint32_t step = 0; step <= tally.mask; ++step) {
    std::uint32_t* const bucket = &tally.buckets[(hash + step) & tally.mask];
    const std::uint32_t offset = *bucket & process.chunk_mask;
    if (offset == 0) return bucket;
    auto* const found = reinterpret_cast<Cell*>(process.chunks + offset);
    if (found->tag != share.tag) continue;
    const auto* const keys = reinterpret_cast<const std::uint64_t*>(found + 1);
    std::uint32_t same = 0;
    while (same < share.key_count && keys[same] == share.keys[same]) ++same;
    if (same < share.key_count) continue;
    cell = found;
    return bucket;
  }
  return nullptr;
}

/// The offset of a chunk, or kNoChunk.
std::uint32_t take_tally_chunk() {
  const std::uint32_t chunks = process.geometry.chunks();
  std::atomic<std::uint32_t>& taken = process.data->tally_chunks;
  if (taken.load(std::memory_order_relaxed) >= chunks / kChunksPerTallyChunk) return kNoChunk;
  if (taken.fetch_add(1) < chunks / kChunksPerTallyChunk) {
    if (const std::uint32_t chunk = take_chunk(chunks); chunk != kNoChunk)
      return chunk * kChunkSize;
  }
  taken.fetch_sub(1);
  return kNoChunk;
}

void tell_engine(ThreadSlot& slot, RecordHeader* entry, std::uint32_t what, std::uint32_t offset) {
  *entry = {what, sizeof(RecordHeader), 0, offset};
  commit(slot, entry, sizeof(RecordHeader));
}

// A signal handler may leave these two by longjmp at any point. So the thread forgets memory before
// the engine may free it, and uses none that the engine has not been told of.

bool start_tally(Thread& thread) {
  RecordHeader* const entry = reserve(*thread.slot, sizeof(RecordHeader));
  const std::uint32_t start = entry != nullptr ? take_tally_chunk() : kNoChunk;
  if (start == kNoChunk) return false;
  Tally& tally = thread.tally;
  const bool is_first = tally.buckets == nullptr;
  const std::uint32_t buckets = is_first ? kFewBuckets : kManyBuckets;
  const std::uint32_t size = buckets * sizeof(std::uint32_t);
  tally.buckets = nullptr;
  machine::fill_bytes(process.chunks + start, 0, size);
  tell_engine(*thread.slot, entry, RecordHeader::kTally, start);
  tally.mask = buckets - 1;
  tally.cursor = start + size;
  tally.room = is_first ? kFewCells : kMaxCellsPerThread;
  tally.patience = is_first ? 0 : kTallyPatience;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  tally.buckets = reinterpret_cast<std::uint32_t*>(process.chunks + start);
  return true;
}

}  // namespace

void add_cell(Thread& thread, const Share& share) {
  Tally& tally = thread.tally;
  if ((tally.buckets == nullptr || tally.room == 0) && !start_tally(thread)) return;
  Cell* cell = nullptr;
  std::uint32_t* const bucket = find_bucket(tally, share, cell);
  RecordHeader* const entry = reserve(*thread.slot, sizeof(RecordHeader));
  if (bucket == nullptr || entry == nullptr) return;

  const std::uint32_t size =
      sizeof(Cell) + (share.key_count + share.sum_count) * sizeof(std::uint64_t);
  std::uint32_t offset = tally.cursor;
  if ((offset - 1) % kChunkSize + size >= kChunkSize) {
    offset = take_tally_chunk();
    if (offset == kNoChunk) return;
    offset += sizeof(std::uint64_t);  // 0 is an empty bucket
  }
  tally.cursor = offset + size;
  --tally.room;
  cell = reinterpret_cast<Cell*>(process.chunks + offset);
  *cell = {share.tag, 0};
  auto* const words = reinterpret_cast<std::uint64_t*>(cell + 1);
  for (std::uint32_t i = 0; i < share.key_count + share.sum_count; ++i) {
    words[i] = i < share.key_count ? share.keys[i] : 0;
  }
  tell_engine(*thread.slot, entry, RecordHeader::kCell, offset);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  *bucket = offset;
}

Sifted sift(Thread& thread, std::uint32_t sieve, const SieveInput& input, Share& share) {
  const auto* const steps = reinterpret_cast<const std::uint8_t*>(process.control) + sieve;
  if (!run_steps(thread, steps, input, share)) return Sifted::kWanted;
  Tally& tally = thread.tally;
  if (tally.buckets == nullptr) return Sifted::kFirst;
  Cell* cell = nullptr;
  find_bucket(tally, share, cell);
  if (cell == nullptr) {
    if (tally.room != 0 || tally.patience == 0) return Sifted::kFirst;
    --tally.patience;
    return Sifted::kWanted;
  }
  // Only this thread writes them. The engine reads each word whole, at any time.
  ++cell->hits;
  std::uint64_t* const sums = reinterpret_cast<std::uint64_t*>(cell + 1) + share.key_count;
  for (std::uint32_t i = 0; i < share.sum_count; ++i) sums[i] += share.sums[i];
  return Sifted::kCounted;
}

}  // namespace utracefs::agent
