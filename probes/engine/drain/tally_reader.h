#pragma once

#include <memory>
#include <vector>

#include "probes/engine/process/shared_memory.h"
#include "probes/hit.h"

namespace utracefs::probes {

class SieveForms;
struct SieveForm;

/// Follows the Cells of one thread's tally, and reports how each has grown.
///
/// It reads only the cells that the thread's ring has named, and checks that each lies in the chunk
/// area. So a target can make up counts, as it can make up hits, and no more than that.
class TallyReader {
 public:
  /// `chunks_held` counts the chunks of all the target's tallies.
  TallyReader(const SharedMemory& shared, std::uint32_t slot, std::uint32_t& chunks_held)
      : shared_(shared), slot_(shared.data().slots[slot]), chunks_held_(chunks_held) {}

  bool is_open() const { return !chunks_.empty(); }
  /// For a kTally entry, after close(), and for a kCell entry. False if it makes no sense.
  bool open(std::uint64_t offset);
  bool add_cell(std::uint64_t offset, const SieveForms& forms);

  /// Tells each sieve what has been counted since the last call. Returns whether there was any.
  bool report(const Task& task);
  /// Reports for the last time, and frees the chunks.
  void close(const Task& task);

 private:
  struct Followed {
    std::shared_ptr<const SieveForm> form;
    std::uint32_t offset;
    std::uint32_t first_word;  ///< In `words_`: the hits, keys and sums, as last reported.
    std::uint8_t parts;
    std::uint8_t keys;
    std::uint8_t sums;
  };

  bool hold_chunk(std::uint64_t offset);
  std::uint64_t word_at(std::uint64_t offset, std::size_t index) const;
  bool report(const Followed& cell, const Task& task);

  const SharedMemory& shared_;
  const agent::ThreadSlot& slot_;
  std::uint32_t& chunks_held_;
  std::vector<std::uint32_t> chunks_;
  std::vector<Followed> cells_;
  std::vector<std::uint64_t> words_;
  std::uint32_t cells_named_ = 0;
  std::uint64_t next_offset_ = 0;  ///< In its chunk, no later cell may start below it.
  /// The thread's ThreadSlot::sequence at the last report. Odd if the cells need a look anyway.
  std::uint64_t reported_at_ = 1;
};

}  // namespace utracefs::probes
