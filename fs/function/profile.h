#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "fs/calls/call_tree.h"
#include "fs/calls/cpu_sampler.h"
#include "fs/calls/durations.h"
#include "fs/function/call_follower.h"
#include "probes/call_sums.h"
#include "probes/symbol_map.h"

namespace utracefs::fs {

/// What a profile has added up. A copy shares nothing that changes.
struct ProfileSums {
  /// A function's calls as `trace_stat` shows them: recursion counts at every level.
  struct OnCpu {
    std::uint64_t calls = 0;
    std::uint64_t time = 0;
    double squares = 0;  ///< Of each call's time.
  };

  struct Row {
    std::shared_ptr<const Function> function;
    std::uint64_t calls = 0;
    Durations durations;
    std::vector<OnCpu> by_cpu;  ///< Up to the last that it was called on.
  };

  struct Counts {
    std::uint64_t unwound = 0;
    std::uint64_t unfinished = 0;
    std::uint64_t unfollowed = 0;
    std::uint64_t in_flight = 0;
    std::uint64_t lost = 0;
    std::uint64_t truncated = 0;
  };

  /// Where the targets' threads were found running. See CpuSampler.
  struct Samples {
    struct Place {
      std::string module;  ///< Empty for an executable.
      std::string symbol;
      std::uint64_t time = 0;
    };
    std::unordered_map<std::uint64_t, Place> functions;  ///< By address.
    std::uint64_t count = 0;
    std::uint64_t user_time = 0;  ///< That the samples stand for, in a function or not.
    std::uint64_t cpu_time = 0;   ///< Of the threads that were sampled, the kernel's part too.
    std::uint64_t unsampled_threads = 0;
  };

  std::vector<Row> rows;  ///< By CallTree::Path::function.
  CallTree tree;
  Counts counts;
  Samples samples;
};

/// Adds up calls as they are drained, and what targets have added up themselves, in memory that
/// grows with the distinct call paths.
///
/// Each moment of a thread is the self time of its innermost open call.
class Profile final : public CallFollower {
 public:
  using CallFollower::CallFollower;

  std::uint32_t subscribe(const std::shared_ptr<const Function>& function,
                          std::uint32_t flags) override;
  void on_dropped(std::uint32_t /*cpu*/, std::uint64_t count) override {
    sums_.counts.lost += count;
  }

  /// Gives the function that the targets' sums know by a number, or null.
  using Numbering = std::function<std::shared_ptr<const Function>(std::uint16_t)>;

  /// Adds what a thread has summed in its target, and follows its open calls from here on.
  void take_over(const probes::SummedThread& thread, const Numbering& numbering);
  /// A copy of the sums, with those that `targets` still have, if it is not null.
  ProfileSums sums(probes::CallSums* targets, const Numbering& numbering);
  /// Counts what a CpuSampler has found. `space_of` gives a process's modules, or null.
  void add_samples(const CpuSampler::Harvest& harvest, const probes::SymbolMap& symbols,
                   const std::function<const probes::AddressSpace*(pid_t)>& space_of);

 private:
  void on_open(const ShadowStack& stack, OpenCall& call) override;
  void on_close(const ShadowStack& stack, const OpenCall& call, std::uint64_t time,
                CallEnd end) override;
  /// Returns the OpenCall::note for each of the thread's paths.
  std::vector<std::uint64_t> merge(const probes::SummedThread& thread, const Numbering& numbering,
                                   ProfileSums& into) const;

  ProfileSums sums_;
  std::unordered_map<std::uint64_t, std::uint32_t> row_by_address_;
};

}  // namespace utracefs::fs
