#pragma once

#include <functional>
#include <string>

#include "probes/base/unique_fd.h"
#include "probes/libc/runtime.h"
#include "probes/ptrace/borrowed_thread.h"
#include "probes/ptrace/bystanders.h"

namespace utracefs::probes {

/// The errands that load the agent and start it.
class AgentLoader {
 public:
  AgentLoader(pid_t pid, BorrowedThread& thread, const Glibc& glibc)
      : pid_(pid), thread_(thread), glibc_(glibc) {}

  /// Fails if seccomp might kill the thread for what the loader, libc or the agent will call.
  static Result<void> check_allowed(const Tracee& tracee, std::uint64_t trusted_filters);

  /// Must come first.
  Result<void> prepare();
  /// Gives the address of the agent's entry. Loads nothing if the process has the agent.
  Result<RemoteAddress> load(const std::string& agent_path, Bystanders& bystanders);
  /// Fails with kTryAgain if the thread was inside one of the agent's handlers.
  Result<void> start(RemoteAddress attach, const std::string& address,
                     const std::function<Result<void>(UniqueFd)>& deliver);

 private:
  std::optional<RemoteAddress> find_agent() const;
  Result<void> lock_loader();
  Result<void> load_alone(const std::string& agent_path, Bystanders& bystanders);
  Result<void> load_from_memory(const std::string& agent_path);
  Result<void> dlopen(const std::string& name, const BorrowedThread::Observer& observer = {});
  Result<UniqueFd> copy_descriptor(int fd) const;

  pid_t pid_;
  BorrowedThread& thread_;
  Glibc glibc_;
};

}  // namespace utracefs::probes
