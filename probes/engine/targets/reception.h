#pragma once

#include <array>

#include "probes/engine/targets/code_forecast.h"
#include "probes/engine/targets/doorbell.h"
#include "probes/engine/targets/listener.h"
#include "probes/engine/targets/target_set.h"
#include "probes/engine/targets/untraced_log.h"

namespace utracefs::probes {

/// Answers agents and clients: it lets processes in and out, and names those that stay untraced.
class Reception {
 public:
  static constexpr std::size_t kMaxTargets = 1024;

  Reception(Context& context, TargetSet& targets) : context_(context), targets_(targets) {}

  Result<void> listen();
  /// See Engine::address.
  const std::string& address() const { return address_; }
  void apply_settings();
  UntracedLog& untraced() { return *untraced_; }

 private:
  using Descriptors = std::array<int, agent::Reply::kFdCount>;

  void answer(const std::shared_ptr<Caller>& caller, const agent::Hello& hello, UniqueFd fd);
  Result<void> check_room(pid_t pid);
  Job<> admit(std::shared_ptr<Caller> caller, agent::Hello hello, UniqueFd memory);
  Result<std::shared_ptr<Target>> add_target(const Caller& caller, const agent::Hello& hello,
                                             UniqueFd memory);
  Descriptors descriptors(const SharedMemory& shared, const Bindings& bindings);
  void welcome(const Target* target, Caller& caller);
  Job<> arm(std::shared_ptr<Caller> caller, std::weak_ptr<Target> target);
  Job<> detach(std::shared_ptr<Caller> caller, std::weak_ptr<Target> target);

  Context& context_;
  TargetSet& targets_;
  std::string address_;
  /// The latest process to ask whether it may start traced. Only on its terminal is a wait shown.
  pid_t launched_ = 0;
  CodeForecast forecast_;
  /// For the next target, made while none waits.
  std::shared_ptr<SharedMemory> spare_;
  std::optional<UntracedLog> untraced_;
  std::optional<Doorbell> doorbell_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace utracefs::probes
