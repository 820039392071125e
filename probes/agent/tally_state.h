#pragma once

#include <cstdint>

namespace utracefs::agent {

/// Where a thread's Cells are: a hash table in chunks of the data region. See tally.h.
struct Tally {
  std::uint32_t* buckets = nullptr;  ///< Each is 0, or a cell's offset in the chunk area.
  std::uint32_t mask = 0;
  std::uint32_t cursor = 0;  ///< Where the next cell goes.
  std::uint32_t room = 0;    ///< For so many more.
  /// Once it is full: how many more hits with new keys are recorded before it starts afresh.
  std::uint32_t patience = 0;
};

}  // namespace utracefs::agent
