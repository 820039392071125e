#pragma once

#include <cstdint>
#include <optional>

#include "probes/abi/sums.h"
#include "probes/call_sums.h"

namespace utracefs::probes {

/// Copies threads' sums out of one target's area, which may be changing or may hold anything. In
/// all it visits no more cells than the area has handed out.
class SumsReader {
 public:
  /// Each has all of the one before.
  enum class Detail : std::uint8_t { kCalls, kSums, kOpenCalls };

  SumsReader(agent::SumsArea area, std::uint32_t cpus) : area_(area), cpus_(cpus) {}

  /// Nothing if no thread with that slot has summed a hit.
  std::optional<SummedThread> read(std::uint32_t slot, Detail detail);

 private:
  bool may_visit(std::size_t size);
  /// Calls `visit` with the offset and a copy of each cell of a tree.
  template <typename Cell, typename Visit>
  void walk(std::uint32_t root, Visit visit);
  SummedThread::Function read_function(const agent::FunctionCell& cell, Detail detail);
  std::vector<std::uint32_t> read_paths(std::uint32_t root, SummedThread& thread);
  void read_open_calls(const agent::ThreadCell& cell, const std::vector<std::uint32_t>& offsets,
                       SummedThread& thread);

  agent::SumsArea area_;
  std::uint32_t cpus_;
  std::size_t visited_ = 0;
};

}  // namespace utracefs::probes
