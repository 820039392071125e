#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace utracefs::cli {

using Words = std::vector<std::string>;

/// The pieces of `text` between any of the `separators`, without the empty ones.
Words split(std::string_view text, std::string_view separators);

/// The value of an environment variable, or "".
std::string environment(const char* name);

/// Replaces this process, searching PATH. On failure, reports why and returns the exit status.
int execute(const Words& program);

/// The status that a shell gives a process which the signal has killed.
constexpr int status_for_signal(int signal) { return 128 + signal; }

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

/// Blocks SIGCHLD and the signals that ask a process to end, so that it can tidy up first.
class HeldSignals {
 public:
  HeldSignals();

  /// For a child, before it executes another program.
  void release() const;
  /// The next signal, or 0 if none comes in time.
  int next(std::chrono::milliseconds limit) const;
  /// Waits for a signal. Returns 0 for SIGCHLD, and for a key press, which children get too.
  int next_from_process() const;

 private:
  sigset_t held_{};
  sigset_t before_{};
};

}  // namespace utracefs::cli
