#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "fs/function/tap.h"
#include "probes/call_sums.h"

namespace utracefs::fs {

/// Hands the hits of taps to their users. Use it under the DrainLock.
class CallRecorder {
 public:
  using Followers = std::vector<std::shared_ptr<CallFollower>>;

  struct Change {
    std::shared_ptr<Tap> tap;
    std::vector<Tap::User> users;
  };

  /// What has been hit since take_activity() was last called.
  struct Activity {
    struct Span {
      std::uint64_t first = 0;
      std::uint64_t last = 0;
    };
    std::unordered_map<pid_t, Span> processes;
    std::uint64_t handler_time = 0;  ///< See CallSums::Load.
  };

  void on_hit(Tap& tap, const probes::Hit& hit);
  void on_dropped(Tap& tap, std::uint32_t cpu, std::uint64_t count);
  void on_gap(const probes::Task& task, std::uint64_t count);

  /// At `time`, the taps get other users. `followers` are all that any tap now has.
  void apply(const std::vector<Change>& changes, const Followers& followers, std::uint64_t time);
  /// See CallFollower::sweep.
  void sweep(std::uint64_t time);
  Activity take_activity();
  const Followers& followers() const { return followers_; }

  /// These taps are about to be armed, so the targets' sums may soon have their numbers.
  void expect(const std::vector<std::shared_ptr<Tap>>& taps);
  /// Null for a number that no tap has had.
  std::shared_ptr<const Function> function_numbered(std::uint16_t number) const;
  /// Counts calls that the targets have added up by `time`, and that will not come as hits.
  void add_loads(const std::vector<probes::CallSums::Load>& loads, std::uint64_t time);

 private:
  void on_call(Tap& tap, const probes::Hit& hit);
  void on_landmark(Tap& tap, const probes::Hit& hit);
  void on_entry(Tap& tap, const probes::Hit& hit);

  Followers followers_;
  std::vector<std::shared_ptr<Tap>> numbered_;
  Activity activity_;
  std::uint64_t last_loads_ = 0;
  pid_t last_pid_ = 0;
  Activity::Span* last_span_ = nullptr;
  std::vector<std::uint64_t> stack_;
};

}  // namespace utracefs::fs
