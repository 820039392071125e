#pragma once

#include <sys/types.h>

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>

#include "daemon/words.h"
#include "probes/base/result.h"

namespace utracefs::cli {

/// The value of an environment variable, or "".
std::string environment(const char* name);

/// Replaces this process, searching PATH. On failure, reports why and returns the exit status.
int execute(const Words& program);

/// The status that a shell gives a process which the signal has killed.
constexpr int status_for_signal(int signal) { return 128 + signal; }

/// Fills any closed standard descriptor with /dev/null until the next exec, so that no file that is
/// opened later is taken for one.
void reserve_standard_descriptors();
void redirect_to_null(std::initializer_list<int> descriptors);

/// Asks for SIGTERM when the parent dies. That lasts across exec.
void end_with_parent();

/// A forked process. Its id stays reserved, and so safe to signal, until wait().
class Child {
 public:
  /// `body` runs in the new process and returns its exit status. The caller must have one thread.
  static Result<Child> start(const std::function<int()>& body);

  pid_t pid() const { return pid_; }
  bool has_ended() const;
  void signal(int signal) const;
  /// Signals the process group that it leads, or the process alone if it leads none yet.
  void signal_group(int signal) const;
  /// Waits for its end. Returns its status as a shell would.
  int wait();

 private:
  explicit Child(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  std::optional<int> status_;
};

}  // namespace utracefs::cli
