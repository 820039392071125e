#pragma once

#include <sys/types.h>

#include <memory>
#include <set>

#include "fs/tree/request.h"

namespace utracefs::fs {

/// The processes that have begun to read a `trace_pipe_raw`.
///
/// `trace-cmd record` forks a recorder for each CPU, runs its command, writes 0 to `tracing_on`,
/// and signals the recorders. One that has not begun by then reads nothing. Each step of its start
/// is a round trip to the daemon, so it can lose that race against a short command.
class PageReaders {
 public:
  /// Counts a process as a reader for as long as it lives.
  class Entry {
   public:
    Entry(PageReaders& readers, pid_t pid);
    ~Entry();
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

   private:
    std::shared_ptr<std::multiset<pid_t>> pids_;
    std::multiset<pid_t>::iterator position_;
  };

  /// If the caller is trace-cmd, waits until its recorders have begun, for a few seconds at most.
  Job<> wait_for_recorders(Request& request) const;

 private:
  std::shared_ptr<std::multiset<pid_t>> pids_ = std::make_shared<std::multiset<pid_t>>();
  Latch joined_;
};

}  // namespace utracefs::fs
