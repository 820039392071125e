#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "probes/abi/protocol.h"
#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"

namespace utracefs::probes {

/// One program in one process, through /proc. After an exec or an exit, every access fails.
class Process {
 public:
  /// `memory`, if open, is what the agent says is its /proc/self/mem.
  static Result<Process> open(pid_t pid, RemoteAddress agent_info, UniqueFd memory);

  /// What it is seen through.
  struct Files {
    UniqueFd pidfd;
    UniqueFd memory;
    UniqueFd maps;
    std::string status;
  };
  static Result<Process> of(pid_t pid, RemoteAddress agent_info, Files files);

  pid_t pid() const { return pid_; }
  /// Readable once the process has exited.
  int pidfd() const { return pidfd_.get(); }
  const RemoteMemory& memory() const { return memory_; }
  bool is_running() const;
  bool has_exited() const;

  /// Its /proc/PID/status when it was opened.
  const std::string& status() const { return status_; }
  pid_t parent() const;
  /// Its name at that time.
  std::string first_name() const;
  bool in_own_pid_namespace() const;
  /// Its directory in /proc, or a thread's if the first thread has exited.
  std::string directory() const;
  Result<std::vector<MapEntry>> read_map();
  /// The private mapping of code that held `address` at the last read_map().
  std::optional<Range<RemoteAddress>> code_mapping(RemoteAddress address) const;

  /// Counts and strings in it are within their limits.
  Result<agent::AgentInfo> read_agent_info() const;
  /// See AgentInfo::edition. The first is what it held when the process was opened.
  std::uint64_t first_edition() const { return first_edition_; }
  void set_edition(std::uint64_t edition) const;
  enum class Stage : std::uint8_t {
    kWaiting,         ///< The program has not started, and will not before the next set_edition().
    kPatchingItself,  ///< See AgentInfo::owed.
    kRunning,
  };
  /// Sets AgentInfo::kBeingWritten.
  Stage begin_writing() const;
  /// See the members of AgentInfo.
  RemoteAddress open_code() const;
  Result<void> set_owed(agent::AgentInfo::Jumps jumps) const;
  /// Stops its handlers, and keeps its future children away. False if it runs no more.
  bool close_gate() const;

 private:
  Process(pid_t pid, UniqueFd pidfd, RemoteMemory memory, RemoteAddress agent_info)
      : pid_(pid), pidfd_(std::move(pidfd)), memory_(std::move(memory)), agent_info_(agent_info) {}

  pid_t pid_;
  UniqueFd pidfd_;
  RemoteMemory memory_;
  RemoteAddress agent_info_;
  UniqueFd maps_;
  std::string status_;
  std::vector<Range<RemoteAddress>> code_mappings_;
  std::uint64_t first_edition_ = 0;
};

/// Turns the ids that a process's threads know themselves by into ours. For one thread at a time.
class ThreadIds {
 public:
  ThreadIds(pid_t pid, bool in_own_namespace) : pid_(pid), translate_(in_own_namespace) {}

  /// `theirs` is as in an agent::Owner. 0 if there is no telling, because the thread has exited.
  pid_t ours(pid_t theirs);
  /// For a child, whichever pid namespace it is in.
  pid_t ours_of_child(pid_t theirs) const;
  bool is_alive(pid_t theirs);
  /// Empty if the thread has exited.
  std::string name_of(pid_t ours) const;

 private:
  pid_t pid_;
  bool translate_;
  std::unordered_map<pid_t, pid_t> known_;
};

}  // namespace utracefs::probes
