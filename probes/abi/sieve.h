#pragma once

#include <cstdint>

/// Filtering and counting in the target; see probes::Sieve.
///
/// A record's sieve is a run of SieveSteps, which never changes. It ends in kRecord or in kCount.
/// A counted hit adds to a Cell in its thread's tally, which the engine reads as it grows.
namespace utracefs::agent {

struct SieveStep {
  static constexpr std::uint32_t kMaxKeys = 8;
  static constexpr std::uint32_t kMaxSums = 8;
  static constexpr int kMarkBits = 8;
  static constexpr int kRateBits = 32;

  enum class Op : std::uint8_t {
    kTest,  ///< Holds if the value is at most `operand`.
    kKey,   ///< Appends the value to the key, as the next two do once they have scaled it.
    kLog2,
    kBuckets,  ///< Of the width `operand`.
    kSum,
    kMark,   ///< Sets the bits of `operand` in the tag.
    kCount,  ///< Likewise, and ends.
    kRecord,
  };
  enum class Source : std::uint8_t {
    kRegister,
    kData,
    kCpu,
    kDuration,  ///< From the stamp in the data until the hit. `mask` is the nanoseconds in a tick.
  };

  /// Widens a word from the source, and for a test moves the start of its range to 0.
  std::uint64_t value_of(std::uint64_t word) const { return ((word & mask) ^ sign) - bias; }

  Op op;
  Source source;
  std::uint16_t at;       ///< The register, or the offset in the data.
  std::uint16_t skip[2];  ///< Of a test: the bytes to the next step if it fails, and if it holds.
  std::uint64_t mask;
  std::uint64_t sign;
  std::uint64_t bias;
  std::uint64_t operand;
};

/// The hits of one thread that left a sieve the same way. The key's words follow, and the sums.
struct Cell {
  std::uint64_t tag;  ///< The sieve's serial number, above a mark for each part that they met.
  std::uint64_t hits;
};

inline constexpr std::uint32_t kMaxCellsPerThread = 8192;
/// The tallies of a process may take one in so many of its chunks.
inline constexpr std::uint32_t kChunksPerTallyChunk = 4;

}  // namespace utracefs::agent
