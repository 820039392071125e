#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include "probes/abi/call_pairing.h"
#include "probes/abi/layout.h"

/// The sums area of the data region, in which each thread adds up its own calls.
///
/// It is all zeros when summing starts. Cells are found by their offset, and 0 is none. They are
/// never moved or freed, and their sums only grow, so the engine may read them at any time.
namespace utracefs::agent {

/// Where a duration is counted: each power of two is cut into kSteps. The first has steps of 1.
struct DurationStep {
  static constexpr unsigned kBits = 6;
  static constexpr std::uint32_t kSteps = 1U << kBits;
  static constexpr std::uint32_t kOctaves = 64 - kBits + 1;

  explicit DurationStep(std::uint64_t duration)
      : octave(static_cast<std::uint32_t>(std::bit_width(duration >> kBits))),
        step(static_cast<std::uint32_t>(octave == 0 ? duration : duration >> (octave - 1)) %
             kSteps) {}

  std::uint32_t octave;
  std::uint32_t step;
};

/// What ProbeRecord::sum_tag holds. The probe's first value is the stack pointer.
struct SumTag {
  static constexpr std::uint32_t kMaxFunctions = 1U << 16;

  std::uint16_t function = 0;
  Landmark landmark = Landmark::kNone;
  /// It is never 0, so neither is a tag.
  enum Use : std::uint8_t { kCounted = 1, kWatched } use = kCounted;
};

/// A node of a digital search tree: the bits of a key, lowest first, lead to it.
struct SumNode {
  std::uint32_t key;
  std::uint32_t sides[2];
};

/// The calls of one function from one path. The key is the function.
struct PathCell {
  SumNode node;
  std::uint32_t callees;   ///< A tree of PathCells.
  std::uint32_t function;  ///< Its FunctionCell.
  std::uint64_t calls;
  std::uint64_t self;
};

/// The calls of one function on one CPU, which is the key.
struct CpuCell {
  SumNode node;
  std::uint64_t calls;
  std::uint64_t time;
  std::uint64_t squares[2];  ///< Of each call's time. The low half comes first.
};

/// The key is the function.
struct FunctionCell {
  SumNode node;
  std::uint32_t cpus;          ///< A tree of CpuCells.
  std::uint64_t not_shortest;  ///< The complement, so that it can start as 0.
  std::uint64_t longest;
  std::uint32_t octaves[DurationStep::kOctaves];  ///< OctaveCells.
};

struct OctaveCell {
  std::uint64_t counts[DurationStep::kSteps];
};

/// An OpenCall's note.
struct SumNote {
  std::uint32_t path;
  std::uint32_t function;
};

/// The sums of the threads that have had one ThreadSlot, and the open calls of the latest.
struct ThreadCell {
  std::int32_t tid;
  std::uint32_t removals;  ///< SumsHeader::removals when it last looked.
  std::uint32_t calls;     ///< An array of OpenCalls.
  std::uint32_t capacity;
  std::uint32_t paths;      ///< A tree of the outermost PathCells.
  std::uint32_t functions;  ///< A tree of FunctionCells.
  std::uint32_t next_free;  ///< In the thread's present block.
  std::uint32_t room;
  std::uint32_t is_full;  ///< The area has run out, so its hits go to its ring.
  std::uint64_t ends[4];  ///< By CallEnd. Returns are not counted.
  std::uint64_t returns_without_entry;
  PairingState pairing;
};

/// Turns TSC values into nanoseconds that are close to CLOCK_MONOTONIC's.
struct SumClock {
  std::uint64_t scale;  ///< Nanoseconds in 2^32 ticks.
  std::uint64_t offset;

  std::uint64_t scaled(std::uint64_t ticks) const {
    __extension__ using Wide = unsigned __int128;
    return static_cast<std::uint64_t>(Wide{ticks} * scale >> 32);
  }
  /// For a RecordHeader's time.
  std::uint64_t nanoseconds(std::uint64_t time) const {
    if (static_cast<std::int64_t>(time) <= 0) [[unlikely]]
      return time & ~RecordHeader::kNanoseconds;
    return scaled(time) + offset;
  }
};

/// The start of the area. The engine writes all but `used`, `threads` and `spare`.
struct SumsHeader {
  std::atomic<std::uint32_t> is_on;
  std::atomic<std::uint32_t> removals;  ///< Moves after `removed_at` has changed.
  std::uint32_t counts_callees;         ///< Whether they are in a CpuCell's times.
  SumClock clock;

  alignas(64) std::atomic<std::uint32_t> used;  ///< Bytes past this header that threads have taken.
  std::atomic<std::uint32_t> threads[kMaxThreads];  ///< ThreadCells, by ThreadSlot.
  /// By function: calls that began before this time will not be seen to return.
  std::uint64_t removed_at[SumTag::kMaxFunctions];
  /// Stands in for any cell that finds no room. Nobody reads it.
  alignas(64) std::uint8_t spare[sizeof(OctaveCell)];
};

/// The area, with every offset kept inside it.
class SumsArea {
 public:
  /// `size` is a power of two, and is followed by room for one more cell.
  SumsArea(std::uint8_t* memory, std::uint32_t size) : memory_(memory), mask_(size - 8) {}

  SumsHeader& header() const { return at<SumsHeader>(0); }
  std::uint32_t size() const { return mask_ + 8; }
  template <typename Cell>
  Cell& at(std::uint32_t offset) const {
    return *reinterpret_cast<Cell*>(memory_ + (offset & mask_));
  }

 private:
  std::uint8_t* memory_;
  std::uint32_t mask_;
};

}  // namespace utracefs::agent
