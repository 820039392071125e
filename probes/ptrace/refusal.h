#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "probes/base/result.h"

/// The kernel refuses ptrace with a bare errno. These functions find the cause.
namespace utracefs::probes {

/// What decides whether one user may trace a thread that no one else is tracing.
struct PtraceRights {
  uid_t tracer = 0;
  uid_t owner = 0;
  /// Of /proc/TID/mem. It is root if the process is not dumpable.
  std::optional<uid_t> memory_owner;
  /// The text of kernel.yama.ptrace_scope; empty without Yama.
  std::string yama_scope;
  /// The tracer is in a user namespace, and the thread is not in it.
  bool is_outside = false;
};

/// The first of the kernel's checks that `rights` do not pass, and its remedy.
Error explain_missing_right(const PtraceRights& rights);

/// Why `tid` may not be traced, given that the kernel said so.
Error explain_ptrace_refusal(pid_t tid);

}  // namespace utracefs::probes
