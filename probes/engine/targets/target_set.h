#pragma once

#include "probes/engine/targets/target.h"

namespace utracefs::probes {

/// Owns the targets, from when they have been let in until they go.
class TargetSet {
 public:
  /// The handlers that may be reading records of those files.
  struct Holder {
    std::shared_ptr<Readers> readers;
    Bindings::Files files;
  };

  explicit TargetSet(Context& context) : context_(context) {}
  /// Restores every target's code.
  ~TargetSet();
  TargetSet(const TargetSet&) = delete;
  TargetSet& operator=(const TargetSet&) = delete;

  const std::map<pid_t, std::shared_ptr<Target>>& all() const { return targets_; }
  /// For a job, which must not keep a target while it waits.
  std::vector<std::weak_ptr<Target>> snapshot() const;
  /// One target for each different program.
  std::vector<const Target*> distinct() const;
  std::shared_ptr<Target> find(pid_t pid) const;

  /// The target has still to be started.
  Result<std::shared_ptr<Target>> add(Process process, std::shared_ptr<SharedMemory> shared,
                                      pid_t creator, Target::Past past);
  /// Restores its code, and lets it go.
  Job<Result<void>> detach(std::weak_ptr<Target> target);
  void remove(Target& target);
  /// Forgets targets that have exec'd an untraced program.
  void remove_departed();

  /// Ends when every target has settled.
  Job<> settle_all();
  /// Settles the targets whose loaders have moved.
  void follow_loaders();
  /// Whether hits can come: then the drain reads the rings, and notices a loader that waits.
  void set_tracing(bool tracing);
  void apply_settings();
  /// See Context::on_attention.
  void attend(pid_t pid);
  void add_stats(Stats& stats) const;
  /// Former targets with a thread that was in a handler when they were let go, and still is.
  const std::vector<Holder>& stragglers();

 private:
  Job<> drop(std::weak_ptr<Target> target);

  Context& context_;
  bool tracing_ = false;
  std::map<pid_t, std::shared_ptr<Target>> targets_;
  std::vector<Holder> stragglers_;
};

}  // namespace utracefs::probes
