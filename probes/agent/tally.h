#pragma once

#include "probes/abi/sieve.h"
#include "probes/agent/thread.h"

#pragma GCC visibility push(hidden)

/// Runs a record's sieve, and counts hits in the thread's Tally. All of it runs inside the thread's
/// Section.
namespace utracefs::agent {

/// What a sieve may look at.
struct SieveInput {
  const HitFrame& frame;
  const std::uint8_t* data = nullptr;  ///< As fetch() left it, for a record that is kComplex.
  std::uint64_t time = 0;
};

/// Which Cell a hit belongs to, and what it adds to that.
struct Share {
  std::uint64_t tag;
  std::uint32_t key_count;
  std::uint32_t sum_count;
  std::uint64_t keys[SieveStep::kMaxKeys];
  std::uint64_t sums[SieveStep::kMaxSums];
};

enum class Sifted : std::uint8_t {
  kCounted,
  kWanted,  ///< Record it.
  kFirst,   ///< Record it, and then call add_cell for the next of its kind.
};

/// `sieve` is from sieve_of(). It uses no string instruction, so a quick handler may call it.
Sifted sift(Thread& thread, std::uint32_t sieve, const SieveInput& input, Share& share);

/// Does nothing if there is no room.
void add_cell(Thread& thread, const Share& share);

}  // namespace utracefs::agent

#pragma GCC visibility pop
