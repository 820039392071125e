#pragma once

#include <cstring>
#include <span>

#include "probes/engine/process/shared_memory.h"

namespace utracefs::probes {

void free_chunk(const SharedMemory& shared, std::uint32_t chunk);

/// Walks one thread's ring, whatever is in it, and frees its chunks as it leaves them.
class RingReader {
 public:
  enum class Next : std::uint8_t { kEntry, kEnd, kCorrupt };

  RingReader(const SharedMemory& shared, std::uint32_t slot)
      : shared_(shared), slot_(shared.data().slots[slot]), chunks_(shared.chunks()) {}

  /// Starts a pass over what has been published so far. Returns whether there is any.
  bool begin();

  /// Looks at the next entry other than a link. `links_left` bounds the work of a pass.
  Next peek(std::uint32_t& links_left) {
    for (;;) {
      if (tail_ == end_) return Next::kEnd;
      const std::uint32_t room = agent::kChunkSize - tail_ % agent::kChunkSize;
      std::memcpy(&header_, chunks_ + tail_, sizeof header_);
      if (header_.binding != agent::RecordHeader::kLink) [[likely]] {
        const bool fits =
            header_.size >= sizeof header_ && agent::padded(header_.size) + sizeof header_ <= room;
        return fits ? Next::kEntry : Next::kCorrupt;
      }
      if (!follow_link(links_left)) return Next::kCorrupt;
    }
  }
  /// A copy, which has been checked to lie in its chunk.
  const agent::RecordHeader& header() const { return header_; }
  /// Still in shared memory: copy it, then check it.
  std::span<const std::uint8_t> payload() const {
    return {chunks_ + tail_ + sizeof header_, header_.size - sizeof header_};
  }
  void consume() { tail_ += agent::padded(header_.size); }

  /// Frees the last chunk of a ring that is empty and has no writer.
  void reset();

 private:
  bool follow_link(std::uint32_t& links_left);

  const SharedMemory& shared_;
  agent::ThreadSlot& slot_;
  const std::uint8_t* chunks_;
  agent::RecordHeader header_{};
  bool started_ = false;
  /// Always leaves room for a header in its chunk.
  std::uint32_t tail_ = 0;
  std::uint32_t end_ = 0;
};

}  // namespace utracefs::probes
