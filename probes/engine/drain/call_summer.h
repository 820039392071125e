#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "probes/abi/sums.h"
#include "probes/call_sums.h"
#include "probes/engine/drain/clock.h"

namespace utracefs::probes {

class Feed;

/// Switches the targets' sums areas on and off, and reads them.
class CallSummer final : public CallSums {
 public:
  /// For a new target, before its first hit.
  void add(std::shared_ptr<Feed> feed);
  /// Keeps its sums for take_ended().
  void let_go(const Feed& feed);

  void start(bool counts_callees) override;
  void stop() override;
  void finish(const Visit& visit) override;
  void remove(const std::vector<std::uint16_t>& functions) override;
  void read(const Visit& visit) override;
  void take_ended(const Visit& visit) override;
  std::vector<Load> take_loads() override;
  const AddressSpace* space_of(pid_t pid) override;

 private:
  struct Target {
    agent::SumsArea area() const;

    std::shared_ptr<Feed> feed;
    bool is_summing = false;  ///< From start() until finish().
    /// The slots that were inside a handler when summing last ended, with their counters.
    std::vector<std::pair<std::uint32_t, std::uint64_t>> stragglers = {};
    /// As take_loads() last saw them.
    std::unordered_map<std::uint16_t, Load::Function> functions = {};
    std::uint64_t handler_time = 0;
    std::uint64_t handler_ticks = 0;
  };

  void open(Target& target) const;
  /// Ends a target's summing, and visits its threads with their open calls.
  void close(Target& target, const std::function<void(SummedThread&, std::uint32_t slot)>& visit);
  Load take_load(Target& target) const;
  /// Lines up a SumClock with CLOCK_MONOTONIC as it is now.
  agent::SumClock read_clock();
  /// The present, as the targets reckon it.
  std::uint64_t now() const;

  std::mutex mutex_;  ///< For all the rest.
  std::map<const Feed*, Target> targets_;
  std::vector<SummedThread> ended_;
  std::vector<Load> loads_;  ///< Of targets whose summing has ended.
  StampClock stamps_;
  agent::SumClock clock_{};
  bool is_on_ = false;
  bool counts_callees_ = false;
};

}  // namespace utracefs::probes
