#include "probes/engine/drain/tally_reader.h"

#include <array>
#include <utility>

#include "probes/abi/sieve.h"
#include "probes/engine/drain/ring_reader.h"
#include "probes/engine/drain/sieve_forms.h"

namespace utracefs::probes {

bool TallyReader::hold_chunk(std::uint64_t offset) {
  if (offset >= shared_.geometry.chunks_size() ||
      chunks_held_ >= shared_.geometry.chunks() / agent::kChunksPerTallyChunk) {
    return false;
  }
  ++chunks_held_;
  chunks_.push_back(static_cast<std::uint32_t>(offset / agent::kChunkSize));
  next_offset_ = 0;
  return true;
}

bool TallyReader::open(std::uint64_t offset) { return hold_chunk(offset); }

std::uint64_t TallyReader::word_at(std::uint64_t offset, std::size_t index) const {
  return __atomic_load_n(reinterpret_cast<const std::uint64_t*>(shared_.chunks() + offset) + index,
                         __ATOMIC_RELAXED);
}

bool TallyReader::add_cell(std::uint64_t offset, const SieveForms& forms) {
  if (!is_open() || ++cells_named_ > agent::kMaxCellsPerThread) return false;
  if (offset / agent::kChunkSize != chunks_.back() && !hold_chunk(offset)) return false;
  if (offset % sizeof(std::uint64_t) != 0 || offset < next_offset_) return false;

  const std::uint64_t tag = word_at(offset, 0);
  Followed cell{forms.find(tag >> agent::SieveStep::kMarkBits),
                static_cast<std::uint32_t>(offset),
                static_cast<std::uint32_t>(words_.size()),
                static_cast<std::uint8_t>(tag),
                0,
                0};
  if (!cell.form) return true;
  const std::vector<Sieve::Part>& parts = cell.form->sieve->parts;
  if (cell.parts >> parts.size() != 0) return false;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    if ((cell.parts >> part & 1) == 0) continue;
    cell.keys += parts[part].keys.size();
    cell.sums += parts[part].sums.size();
  }
  const std::size_t size = sizeof(agent::Cell) + (cell.keys + cell.sums) * sizeof(std::uint64_t);
  if (offset % agent::kChunkSize + size > agent::kChunkSize) return false;
  next_offset_ = offset + size;

  words_.push_back(0);
  for (std::size_t i = 0; i < cell.keys; ++i) words_.push_back(word_at(offset, 2 + i));
  words_.resize(words_.size() + cell.sums);
  cells_.push_back(std::move(cell));
  reported_at_ = 1;
  return true;
}

bool TallyReader::report(const Followed& cell, const Task& task) {
  const auto growth = [&](std::size_t word) {
    const std::uint64_t now = word_at(cell.offset, 1 + word);
    return now - std::exchange(words_[cell.first_word + word], now);
  };
  const std::uint64_t hits = growth(0);
  std::array<std::uint64_t, Sieve::kMaxSums> sums{};
  bool has_grown = hits != 0;
  for (std::size_t i = 0; i < cell.sums; ++i) {
    sums[i] = growth(1 + cell.keys + i);
    has_grown = has_grown || sums[i] != 0;
  }
  if (!has_grown) return false;
  cell.form->sieve->on_count({&task, hits, cell.parts,
                              std::span(words_).subspan(cell.first_word + 1, cell.keys),
                              std::span(sums).first(cell.sums)});
  return true;
}

bool TallyReader::report(const Task& task) {
  if (cells_.empty()) return false;
  // Pairs with the store that ends the thread's section.
  const std::uint64_t sequence = slot_.sequence.load(std::memory_order_acquire);
  if (std::exchange(reported_at_, sequence) == sequence && sequence % 2 == 0) return false;
  bool has_grown = false;
  std::erase_if(cells_, [&](const Followed& cell) {
    const bool is_final = cell.form->is_over;
    has_grown = report(cell, task) || has_grown;
    return is_final;
  });
  return has_grown;
}

void TallyReader::close(const Task& task) {
  for (const Followed& cell : std::exchange(cells_, {})) report(cell, task);
  words_ = {};
  cells_named_ = 0;
  for (const std::uint32_t chunk : std::exchange(chunks_, {})) {
    free_chunk(shared_, chunk);
    --chunks_held_;
    shared_.data().tally_chunks.fetch_sub(1);
  }
}

}  // namespace utracefs::probes
