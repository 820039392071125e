#pragma once

#include "probes/engine/patch/patcher.h"
#include "probes/engine/process/readers.h"
#include "probes/engine/targets/context.h"
#include "probes/engine/targets/guard.h"
#include "probes/engine/targets/heap_mapper.h"

namespace utracefs::probes {

/// One traced program in one process.
///
/// It works in rounds. A round looks at the modules if the loader has moved, arms the enabled
/// probes, and restores code if that was asked for. Whatever is asked during one round is done
/// together in the next. All that blocks runs on a worker, so targets go on side by side.
class Target : public std::enable_shared_from_this<Target> {
 public:
  enum class State : std::uint8_t {
    kJoining,  ///< It has not been started.
    kStarting,
    kTraced,
    kDetaching,
    kGone,
  };
  /// Whether the process may hold patches from before it joined.
  enum class Past : std::uint8_t { kNone, kUnknown };
  /// Whether it may be a new program with one thread, which waits before any code of its own.
  enum class Entry : std::uint8_t { kRunning, kStarting };

  struct Round {
    Latch done;  ///< Also set if the target goes.
    bool restores = false;
    bool had_lingering = false;
    Result<void> restored;
  };

  /// `on_gone` is called when it exits or cannot be traced any more, and must abandon() it.
  Target(Context& context, std::shared_ptr<Process> process, std::shared_ptr<SharedMemory> shared,
         std::shared_ptr<Bindings> bindings, pid_t creator, Past past,
         std::function<void(Target&)> on_gone);

  pid_t pid() const { return process_->pid(); }
  State state() const { return state_; }
  const Process& process() const { return *process_; }
  const std::shared_ptr<SharedMemory>& shared() const { return shared_; }
  Feed& feed() const { return *feed_; }
  const ModuleList& modules() const { return *modules_; }
  /// Where the module at that position is in the SymbolMap.
  const Placement& placement(std::uint32_t module) const { return *placements_[module]; }
  /// Null until its modules are known, and once it is detaching.
  const ProgramProbes* program() const { return program_.get(); }
  TargetGuard& guard() { return guard_; }
  HeapMapper& heap() { return heap_; }
  Patcher& patcher() { return patcher_; }
  const Patcher& patcher() const { return patcher_; }
  TargetStatus status() const;
  /// Why the probe is not armed here, or null.
  const Error* refusal(ProbeId probe) const;
  bool has_refusals() const {
    return patcher_.has_refusals() || (program_ && program_->has_refusals());
  }
  Readers readers() const { return {shared_, process_}; }

  /// Takes over the modules and patches of its parent, if those have not changed since the fork.
  void inherit(const Target& parent);
  /// Arms the enabled probes. The latch is set when the process may go on. `tell_agent` is for
  /// one that has offered to write jumps itself.
  Latch start(Entry entry, TellAgent tell_agent = nullptr);
  /// The latch is set once the modules are known and each enabled probe is armed or refused.
  Latch settle();
  /// Settles, and restores the lingering sites as far as that can be done.
  std::shared_ptr<const Round> restore();
  /// Stops the handlers, and restores every site, hooks too.
  std::shared_ptr<const Round> detach();
  /// Starts no more work. The latch is set when no worker has the process any more.
  Latch halt();
  /// For an engine whose loop and workers have stopped: an attempt at detach(). Run the result on
  /// any thread, unless it is null, and then call finish_last_restore().
  std::function<bool()> begin_last_restore();
  /// Returns whether another attempt may do better.
  bool finish_last_restore();
  /// The engine lets go of it. Not for use from one of its own jobs. Returns whether the
  /// program runs on.
  bool abandon();

  /// See Control::watch_loader.
  void watch_loader(bool watch) const { loader_.set_waiting(watch && is_traced()); }
  /// Whether settling would bring news of its modules.
  bool owes_modules() const;
  /// Brings the list of modules up to date on this thread, unless a round is about to.
  void update_modules_now();
  void lower_counter(const Binding& disabled);

 private:
  /// Paces the attempts at a step that has to wait for its moment.
  struct Retries {
    std::optional<Jobs::Clock::time_point> deadline;
  };
  struct Findings {
    Survey survey;
    History history;
  };

  bool is_traced() const { return state_ == State::kStarting || state_ == State::kTraced; }
  void begin_detach();
  void give_up(const Error& error);

  /// target_modules.cpp
  std::function<Result<Findings>()> survey_errand();
  Result<void> take_findings(const Result<Findings>& findings);
  void set_modules(std::shared_ptr<const ModuleList> modules);
  void set_program(std::shared_ptr<ProgramProbes> program);
  void leave_former_program();

  /// target_rounds.cpp
  const std::shared_ptr<Round>& ask_round();
  Job<> serve();
  Job<Result<void>> follow_loader();
  Job<bool> advance_program();
  Job<bool> follow_probes();
  Job<> use_stencil();
  Job<> guard_modules();
  Job<> arm();
  Job<Result<void>> arm_once();
  Job<Result<void>> restore_lingering();
  Job<Result<void>> restore_once();
  Job<Result<void>> write(Patcher::Work work);
  Job<bool> wait_to_retry(Retries& retries, const Result<void>& result);
  Job<> report();
  Job<> settle_after(Latch announcement);
  /// It writes `work_`, and returns whether the program has still to start.
  std::function<bool()> write_errand();
  Result<void> finish_write();
  void let_process_go_on();
  void keep_loader_waiting();

  Context& context_;
  std::function<void(Target&)> on_gone_;
  std::shared_ptr<Process> process_;
  std::shared_ptr<SharedMemory> shared_;
  std::shared_ptr<Feed> feed_;
  LoaderWatch loader_;
  Patcher patcher_;
  TargetGuard guard_;
  HeapMapper heap_{context_, process_, shared_};

  State state_ = State::kJoining;
  Past past_;
  std::shared_ptr<const ModuleList> modules_ = std::make_shared<ModuleList>();
  std::vector<std::shared_ptr<Placement>> placements_;
  std::shared_ptr<ProgramProbes> program_;
  /// That of the program's last modules, whose bindings stay until `program_` has taken them over.
  std::shared_ptr<ProgramProbes> former_program_;
  /// What AgentInfo::edition holds once the present work is done. With 0, no child inherits.
  std::uint64_t edition_ = 0;
  /// The Loader::serial at which the loader was unloading for longer than we would wait.
  std::optional<std::uint32_t> stuck_at_;

  std::uint64_t last_guarded_ = 0;  ///< The Mapping::id up to which `guard_` knows the modules.
  bool hooked_late_ = false;        ///< Hooks have gone into the running process since then.
  std::uint64_t writes_ = 0;        ///< How many times a site of it has been armed or restored.

  Entry entry_ = Entry::kRunning;
  TellAgent tell_agent_;
  Latch started_;
  std::vector<Latch> announcements_;  ///< The process waits for these too.
  std::shared_ptr<Round> round_;
  std::shared_ptr<Round> next_round_;
  std::shared_ptr<Patcher::Work> work_;  ///< With a worker.
  bool on_errand_ = false;
  Cancellation stop_arming_;
  Timer heartbeat_;
  std::optional<ReadWatch> exit_watch_;
  std::optional<Jobs> jobs_;
};

}  // namespace utracefs::probes
