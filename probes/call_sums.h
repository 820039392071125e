#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "probes/hit.h"

namespace utracefs::probes {

/// What one thread has added up, with those that had its ThreadSlot before it. A function is the
/// number in its probes' ProbeSpec::sum_tag, and times are nanoseconds. It is a copy, whose indexes
/// have been checked, but its numbers are a target's.
struct SummedThread {
  static constexpr std::uint32_t kOutermost = ~0U;

  struct Path {
    std::uint32_t parent;  ///< An earlier index, or kOutermost.
    std::uint16_t function;
    std::uint64_t calls;
    std::uint64_t self;
  };
  struct OnCpu {
    std::uint32_t cpu;
    std::uint64_t calls;
    std::uint64_t time;
    double squares;
  };
  /// How many calls took a duration, or one that counts as the same.
  struct Step {
    std::uint64_t duration;
    std::uint64_t calls;
  };
  struct Function {
    std::uint16_t number;
    std::uint64_t shortest;
    std::uint64_t longest;
    std::vector<OnCpu> cpus;
    std::vector<Step> steps;
  };
  struct Call {
    std::uint32_t path;
    std::uint64_t slot;
    std::uint64_t start;
    std::uint64_t in_callees;
    std::uint64_t removed_at;  ///< When its function was last removed, or 0.
  };

  std::vector<Path> paths;
  std::vector<Function> functions;
  std::uint64_t unwound = 0;
  std::uint64_t unfinished = 0;
  std::uint64_t unfollowed = 0;
  std::uint64_t returns_without_entry = 0;

  // The rest is set only once summing has ended for it.
  std::vector<Call> open_calls;  ///< Outermost first.
  std::uint64_t last_change = 0;
  std::uint64_t last_seen = 0;  ///< When it was last known to live.
  pid_t tid = 0;                ///< 0 if it has exited, or is no longer in a target.
  const AddressSpace* space = nullptr;
};

/// Lets the targets' threads add up their own calls, so that counts are exact at any rate.
///
/// While it is on, the hits of probes that have a ProbeSpec::sum_tag reach no HitConsumer, but for
/// those of threads that find no room for sums. Any thread may call it, except where it says so.
class CallSums {
 public:
  using Visit = std::function<void(const SummedThread&)>;

  /// What has happened in one process since take_loads() was last called.
  struct Load {
    struct Function {
      std::uint16_t number;
      std::uint64_t calls;
      std::uint64_t time;
    };
    pid_t pid = 0;
    std::vector<Function> functions;
    /// An estimate, from a sample, of the time in handlers of any probe. It leaves out the way in
    /// and out of them, and hits that only record registers.
    std::uint64_t handler_time = 0;
  };

  /// Starts from nothing. `counts_callees` says whether those are in SummedThread::OnCpu's times.
  /// A finish() must have followed any earlier start.
  virtual void start(bool counts_callees) = 0;
  /// Later hits go to the consumer again.
  virtual void stop() = 0;
  /// Hands over all sums, and forgets them. Only for an Engine::in_hit_order action.
  virtual void finish(const Visit& visit) = 0;

  /// The probes of these functions have been disabled, so their open calls end.
  virtual void remove(const std::vector<std::uint16_t>& functions) = 0;
  /// Visits all sums so far that have not been handed over.
  virtual void read(const Visit& visit) = 0;
  /// Hands over the sums of processes that have ended or have been let go.
  virtual void take_ended(const Visit& visit) = 0;
  virtual std::vector<Load> take_loads() = 0;

  /// Null if it is no target. Only for an Engine::in_hit_order action, and for use at once.
  virtual const AddressSpace* space_of(pid_t pid) = 0;

 protected:
  ~CallSums() = default;
};

}  // namespace utracefs::probes
