#include "probes/engine/drain/ring_reader.h"

namespace utracefs::probes {

void free_chunk(const SharedMemory& shared, std::uint32_t chunk) {
  // Our reads of the chunk come before the writes of whoever takes it next.
  shared.data().chunks_in_use[chunk / 64].fetch_and(~(std::uint64_t{1} << chunk % 64),
                                                    std::memory_order_release);
}

bool RingReader::begin() {
  if (!started_) {
    const std::uint32_t first = slot_.first_chunk.load(std::memory_order_acquire);
    if (first == 0) return false;
    tail_ = (first - 1) % shared_.geometry.chunks() * agent::kChunkSize;
    started_ = true;
  }
  end_ = slot_.head.load(std::memory_order_acquire);  // pairs with the release in agent::commit
  return end_ != tail_;
}

bool RingReader::follow_link(std::uint32_t& links_left) {
  const std::uint64_t next = header_.time;
  if (links_left == 0 || next % agent::kChunkSize != 0 || next >= shared_.geometry.chunks_size()) {
    return false;
  }
  --links_left;
  free_chunk(shared_, tail_ / agent::kChunkSize);
  slot_.chunks_freed.fetch_add(1, std::memory_order_relaxed);
  tail_ = static_cast<std::uint32_t>(next);
  return true;
}

void RingReader::reset() {
  if (started_) free_chunk(shared_, tail_ / agent::kChunkSize);
  started_ = false;
  tail_ = end_ = 0;
  slot_.first_chunk = 0;
  slot_.chunks_freed = 0;
}

}  // namespace utracefs::probes
