#pragma once

#include "probes/engine/drain/drain.h"
#include "probes/engine/targets/target.h"
#include "probes/engine/targets/untraced_log.h"

namespace utracefs::probes {

/// Lets processes in and out: it answers agents and clients, and owns the targets.
class TargetSet {
 public:
  static constexpr std::size_t kMaxTargets = 1024;

  TargetSet(Context& context, const Registrations& probes, Drain& drain, Loop::Task on_garbage);
  /// Restores every target's code.
  ~TargetSet();

  Result<void> listen();
  /// See Engine::address.
  const std::string& address() const { return address_; }

  /// In the order of their pids. It is a copy, since a target may go at any call.
  std::vector<std::shared_ptr<Target>> snapshot() const;
  /// For loops that call nothing but PlacedProbes and the like.
  const std::map<pid_t, std::shared_ptr<Target>>& all() const { return targets_; }

  /// Whether any probe is enabled: then rings are drained, and loaders wait for us.
  void set_tracing(bool tracing);
  void apply_settings();
  /// The drain has seen the target's loader move, or its memory corrupt.
  void attend(pid_t pid);
  /// Forgets targets that have exec'd an untraced program.
  void remove_departed();
  /// Reports what agents have noted as untraced.
  void collect_notes() { untraced_->collect(); }
  void add_stats(Stats& stats);

 private:
  void answer(const std::shared_ptr<Caller>& caller, const agent::Hello& hello, UniqueFd fd);
  Result<void> check_room(pid_t pid);
  Result<void> admit(const std::shared_ptr<Caller>& caller, const agent::Hello& hello,
                     UniqueFd memory);
  Result<std::shared_ptr<SharedMemory>> memory_for(agent::Geometry geometry);
  void welcome(Target& target, Caller& caller);
  void detach(const std::shared_ptr<Target>& target, std::function<void(const Result<void>&)> done);
  void remove(Target& target);
  std::shared_ptr<Target> find(pid_t pid) const;

  Context& context_;
  const Registrations& probes_;
  Drain& drain_;
  Loop::Task on_garbage_;
  bool tracing_ = false;
  std::string address_;
  /// The latest process to ask whether it may start traced. Only on its terminal is a wait shown.
  pid_t launched_ = 0;
  std::map<pid_t, std::shared_ptr<Target>> targets_;
  /// For the next target, made while none waits.
  std::shared_ptr<SharedMemory> spare_;
  std::optional<UntracedLog> untraced_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace utracefs::probes
