#pragma once

#include <sys/types.h>

#include <unordered_set>

namespace utracefs::fs {

/// The threads of `set_event_pid` and `set_event_notrace_pid`, or of the two `set_ftrace_*pid`.
struct PidFilter {
  using Set = std::unordered_set<pid_t>;

  Set traced;  ///< If empty, all are.
  Set ignored;

  bool admits(pid_t tid) const {
    return (traced.empty() || traced.contains(tid)) && (ignored.empty() || !ignored.contains(tid));
  }

  /// Puts a new thread in the lists that its creator is in.
  void inherit(pid_t creator, pid_t tid) {
    for (Set* set : {&traced, &ignored}) {
      if (set->contains(creator)) set->insert(tid);
    }
  }
};

}  // namespace utracefs::fs
