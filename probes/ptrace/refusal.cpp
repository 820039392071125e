#include "probes/ptrace/refusal.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probes/base/task.h"
#include "probes/base/text.h"

namespace utracefs::probes {

Error explain_missing_right(const PtraceRights& rights) {
  const bool is_root = rights.tracer == 0;
  if (!is_root && rights.owner != rights.tracer) {
    return {EPERM, fmt::format("the process belongs to another user (uid {})", rights.owner)};
  }
  if (!is_root && rights.memory_owner.value_or(rights.tracer) != rights.tracer) {
    return {EPERM,
            "the process is not dumpable (it is setuid, or has changed its credentials), so only "
            "root may ptrace it"};
  }
  if (rights.is_outside) {
    return {EPERM,
            "the process is outside this user namespace; if this is `utracefs enter` or `shell`, "
            "attach from another terminal"};
  }
  if (!rights.yama_scope.empty() && rights.yama_scope.front() != '0') {
    return {EPERM, fmt::format("Yama forbids ptrace (kernel.yama.ptrace_scope is {}); start the "
                               "program with `utracefs run`, or set that to 0",
                               rights.yama_scope.front())};
  }
  return {EPERM,
          "ptrace is not permitted: it needs CAP_SYS_PTRACE here, or a security policy forbids it"};
}

Error explain_ptrace_refusal(pid_t tid) {
  const std::string status = read_task_file(tid, "status");
  if (has_exited(tid)) return {ESRCH, "the process has exited"};
  if (const auto tracer = static_cast<pid_t>(numeric_field(status, "TracerPid")); tracer != 0) {
    const std::string tracer_status = read_task_file(tracer, "status");
    return {EBUSY,
            fmt::format("a debugger is attached to the process: {} (pid {}); detach that first",
                        printable(status_field(tracer_status, "Name")),
                        numeric_field(tracer_status, "Tgid")),
            Cause::kTryAgain};
  }
  PtraceRights rights;
  rights.tracer = ::geteuid();
  rights.owner = static_cast<uid_t>(numeric_field(status, "Uid"));
  if (struct stat memory{}; ::stat(task_path(tid, "mem").c_str(), &memory) == 0) {
    rights.memory_owner = memory.st_uid;
  }
  rights.is_outside = !is_in_first_user_namespace() &&
                      read_task_file(::getpid(), "uid_map") != read_task_file(tid, "uid_map");
  if (const auto scope = read_file("/proc/sys/kernel/yama/ptrace_scope"))
    rights.yama_scope = *scope;
  return explain_missing_right(rights);
}

}  // namespace utracefs::probes
