#pragma once

#include "probes/engine/bind/placed_probes.h"
#include "probes/engine/bind/registrations.h"
#include "probes/engine/targets/listener.h"

namespace utracefs::probes {

/// One traced program in one process.
///
/// What is asked of it may need files opened or analysed, or a pause that must wait for its
/// moment. It does all that in the background, in that order, and then calls those who asked.
class Target : public std::enable_shared_from_this<Target> {
 public:
  enum class State : std::uint8_t {
    kJoining,  ///< An injected agent has not yet opened its gate.
    kStarting,
    kTraced,
    kDetaching,
    kGone,
  };

  /// What a target needs of its engine.
  struct Owner {
    const Registrations& probes;
    /// There is code to restore, or there are bindings to free.
    Loop::Task on_garbage;
    std::function<void(Target&)> on_gone;
    /// Delivers the hits so far, while the modules that they refer to are still known.
    Loop::Task flush;
  };

  Target(Context& context, Owner owner, Process process, std::shared_ptr<SharedMemory> shared,
         pid_t creator);

  pid_t pid() const { return process_.pid(); }
  State state() const { return state_; }
  const Process& process() const { return process_; }
  const std::shared_ptr<SharedMemory>& shared() const { return shared_; }
  const std::shared_ptr<Feed>& feed() const { return feed_; }
  const ModuleList& modules() const { return modules_; }
  const Patcher& patcher() const { return patcher_; }
  PlacedProbes& placed() { return placed_; }
  Bindings& bindings() { return bindings_; }
  TargetStatus status() const;

  /// Tells the agent which seccomp filters the process has, by its /proc/PID/status.
  void note_filters(std::string_view status) const;
  /// Places the enabled probes. While `holder` waits, the process has run none of its own code.
  void start(std::shared_ptr<Caller> holder);
  /// Notes that a probe has been enabled. Follow it with settle().
  void want(ProbeId probe);
  /// Calls `done` once the modules are known and each wanted probe is armed or refused, or the
  /// target has gone.
  void settle(Loop::Task done);
  /// Settles from a task of its own.
  void advance_soon();
  /// Whether settling would bring news of its modules.
  bool owes_modules() const;
  /// Brings the list of modules up to date on this thread.
  void update_modules_now();
  /// Restores the lingering sites, as far as that can be done, and then calls `done`.
  void restore(std::function<void(const Result<void>&)> done);
  /// Stops the handlers and removes all probes and hooks. Follow it with restore().
  void begin_detach();
  /// Does both on this thread, for an engine that is going. No one is called back.
  void detach_now();
  /// The engine has let go of it. Those who wait are called.
  void abandon();

 private:
  enum class Step : std::uint8_t { kDone, kWaiting };

  void advance();
  Step update_modules();
  Step place_wanted();
  Step arm();
  Step try_restore();
  Result<void> apply(const ModuleList::Change& change);
  Result<ModuleList::Change> scan_modules();
  void refuse(Site& site, const Error& error);
  void report_refusals();
  void keep_loader_waiting();
  /// Waits a moment before the next attempt. Returns false once it has waited long enough.
  bool retry_later();
  /// A callback that takes up the work again, if the target is still there.
  Loop::Task resume();
  Step wait_for_analysis(const std::set<std::shared_ptr<Binary>>& binaries);

  Context& context_;
  Owner owner_;
  Process process_;
  std::shared_ptr<SharedMemory> shared_;
  std::shared_ptr<Feed> feed_;
  ModuleList modules_;
  Patcher patcher_;
  Bindings bindings_;
  PlacedProbes placed_;

  State state_ = State::kJoining;
  std::shared_ptr<Caller> holder_;
  std::vector<ProbeId> wanted_;
  std::vector<const Module*> unhooked_;
  bool arming_hooks_ = false;  ///< No probe is placed until they are in.
  std::vector<Loop::Task> waiters_;
  std::vector<std::function<void(const Result<void>&)>> restorers_;
  Result<void> restored_;
  /// The Loader::serial at which the loader was unloading for longer than we would wait.
  std::optional<std::uint32_t> stuck_at_;
  bool waiting_ = false;  ///< For a worker, or for `retry_`.
  std::optional<std::chrono::steady_clock::time_point> give_up_at_;
  Timer retry_;
  Timer heartbeat_;
  std::optional<ReadWatch> exit_watch_;
};

}  // namespace utracefs::probes
