#pragma once

#include <cstdint>
#include <memory>

#include "fs/function/call_follower.h"

namespace utracefs::fs {

/// What the top directory's files say for all instances. Change it under the DrainLock.
struct GraphLimits {
  std::uint64_t max_depth = 0;  ///< 0 for none.
  /// In nanoseconds. Unless it is 0, only the exits of calls that took this long are recorded.
  std::uint64_t threshold = 0;
};

/// `function_graph` in one instance: writes `funcgraph_entry` and `funcgraph_exit` records.
class GraphTracer final : public CallFollower {
 public:
  /// Flags for subscribe().
  static constexpr std::uint32_t kStartsGraph = 1;  ///< `set_graph_function` is empty, or has it.
  static constexpr std::uint32_t kHidesGraph = 2;   ///< `set_graph_notrace` has it.

  GraphTracer(std::shared_ptr<Instance> instance, std::shared_ptr<const GraphLimits> limits)
      : CallFollower(std::move(instance)), limits_(std::move(limits)) {}

  std::uint32_t subscribe(const std::shared_ptr<const Function>& /*function*/,
                          std::uint32_t flags) override {
    return flags;
  }
  void on_dropped(std::uint32_t cpu, std::uint64_t count) override;

 private:
  void on_open(const ShadowStack& stack, OpenCall& call) override;
  void on_close(const ShadowStack& stack, const OpenCall& call, std::uint64_t time,
                CallEnd end) override;
  void on_loss(std::uint64_t count) override;

  std::shared_ptr<const GraphLimits> limits_;
};

}  // namespace utracefs::fs
