#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "fs/calls/shadow_stack.h"
#include "fs/function/function.h"
#include "fs/model/instance.h"
#include "probes/hit.h"

namespace utracefs::fs {

/// Pairs the entries and returns of some functions, thread by thread, for whatever derives from it.
/// Use it under the DrainLock.
class CallFollower : protected ShadowStack::Observer {
 public:
  /// Follows the threads that `instance`'s `set_ftrace_pid` admits.
  explicit CallFollower(std::shared_ptr<Instance> instance) : instance_(std::move(instance)) {}
  virtual ~CallFollower() = default;
  CallFollower(const CallFollower&) = delete;
  CallFollower& operator=(const CallFollower&) = delete;

  /// It is going to get the calls of `function`. Returns what enter() is to be given for them.
  virtual std::uint32_t subscribe(const std::shared_ptr<const Function>& function,
                                  std::uint32_t flags) = 0;
  /// It gets no more hits of the functions at these addresses.
  void unsubscribe(const std::unordered_set<std::uint64_t>& functions, std::uint64_t time);

  /// In these three, `cpu_time` is the thread's, or 0 if the hit does not have it.
  void enter(const probes::Hit& hit, ShadowStack::Entry entry, std::uint32_t tag,
             std::uint64_t cpu_time = 0);
  /// Returns how long the call took, if it was the innermost.
  std::optional<std::uint64_t> leave(const probes::Hit& hit, std::uint64_t function,
                                     std::uint64_t slot, std::uint64_t cpu_time = 0);
  /// A landmark is called at `slot`, with that first argument. It has a tag if it is traced.
  void pass(const probes::Hit& hit, const Function& landmark, std::uint64_t slot,
            std::uint64_t argument, std::optional<std::uint32_t> tag, std::uint64_t cpu_time = 0);

  struct Moment {
    pid_t tid;
    std::uint32_t cpu;
    std::uint64_t time;
  };
  /// If the thread is inside a call, that seems to call one of the KernelCalls.
  void enter_kernel(Moment moment, const std::shared_ptr<const Function>& function);
  /// Ends the thread's innermost call, if `is_meant` picks its function. Returns whether it did.
  bool leave_kernel(Moment moment, const std::function<bool(std::uint64_t)>& is_meant);

  /// `count` hits of the thread were lost here.
  void on_gap(const probes::Task& task, std::uint64_t count);
  /// `count` of its hits were lost, in whatever threads.
  virtual void on_dropped(std::uint32_t /*cpu*/, std::uint64_t /*count*/) {}

  /// Ends the calls of threads that have exited, at the time when they were last known to live.
  /// A thread's last hits may still be on their way, so that takes two calls with a flush between.
  void sweep(std::uint64_t time);
  /// Ends all calls.
  void finish(std::uint64_t time);

 protected:
  struct Thread {
    Thread(CallFollower& owner, pid_t id) : stack(owner), tid(id) {}

    ShadowStack stack;
    pid_t tid;
    std::uint32_t cpu = 0;
    const probes::AddressSpace* space = nullptr;  ///< Changes at an exec.
    std::uint64_t last_seen = 0;
    bool has_exited = false;
    /// Under `nosleep-time`, its stack's clock stands still while it does not run. This is how far
    /// that has fallen behind.
    std::uint64_t slept = 0;
    std::uint64_t last_cpu_time = 0;  ///< 0 unless its last hit was under `nosleep-time`.
    std::uint64_t last_hit = 0;

    /// A time after its last hit, by its stack's clock.
    std::uint64_t own_time(std::uint64_t time) const {
      return (last_cpu_time != 0 ? last_hit : time) - slept;
    }
  };

  Instance& instance() const { return *instance_; }
  /// The one that the ShadowStack::Observer is being told about.
  const Thread& thread() const { return *thread_; }
  /// In on_open(): what subscribe() returned for the function.
  std::uint32_t tag() const { return tag_; }
  /// The calls that were open in thread() have been forgotten.
  virtual void on_loss(std::uint64_t /*count*/) {}

  /// Makes thread() the one with that id, so that calls can be put on its stack.
  Thread& choose_thread(pid_t tid);

  std::uint64_t returns_without_entry = 0;

 private:
  /// Makes thread() that one, and returns its innermost call, if it is known to be in one.
  const OpenCall* innermost_at(Moment moment);
  Thread& thread_of(const probes::Hit& hit, std::uint64_t cpu_time);

  std::shared_ptr<Instance> instance_;
  std::unordered_map<pid_t, Thread> threads_;
  Thread* thread_ = nullptr;
  std::uint32_t tag_ = 0;
};

}  // namespace utracefs::fs
