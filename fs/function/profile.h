#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "fs/calls/call_tree.h"
#include "fs/calls/durations.h"
#include "fs/function/call_follower.h"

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

  std::vector<Row> rows;  ///< By CallTree::Path::function.
  CallTree tree;
  Counts counts;
};

/// Adds up calls as they are drained, in memory that grows with the distinct call paths.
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

  const ProfileSums& sums() {
    sums_.counts.in_flight = returns_without_entry;
    return sums_;
  }

 private:
  void on_open(const ShadowStack& stack, OpenCall& call) override;
  void on_close(const ShadowStack& stack, const OpenCall& call, std::uint64_t time,
                CallEnd end) override;
  ProfileSums::OnCpu& on_this_cpu(ProfileSums::Row& row);

  ProfileSums sums_;
  std::unordered_map<std::uint64_t, std::uint32_t> row_by_address_;
};

}  // namespace utracefs::fs
