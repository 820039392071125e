#include "probes/ptrace/seccomp.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <vector>

#include "probes/arch/thread.h"
#include "probes/base/task.h"
#include "probes/ptrace/pause.h"

namespace utracefs::probes {
namespace {

using agent::FilterVerdict;

/// Makes each call's verdict as bad as any of the thread's filters does. Returns false if they
/// cannot be read.
bool add_verdicts(const Tracee& tracee, std::span<const NamedCall> calls,
                  std::vector<FilterVerdict>& verdicts) {
  std::vector<sock_filter> filter(BPF_MAXINSNS);
  for (long index = 0;; ++index) {
    const long length = ::ptrace(PTRACE_SECCOMP_GET_FILTER, tracee.tid(), index, filter.data());
    if (length < 0) return errno == ENOENT;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      verdicts[i] = std::max(
          verdicts[i],
          agent::judge_filter(filter.data(), length, SystemCall::kArchitecture, calls[i].number));
    }
  }
}

std::uint64_t seccomp_mode_of(pid_t tid) {
  return numeric_field(read_task_file(tid, "status"), "Seccomp");
}

bool may_read_filters() {
  const std::string status = read_task_file(::gettid(), "status");
  return (numeric_field(status, "CapEff", 16) >> CAP_SYS_ADMIN & 1) != 0 &&
         numeric_field(status, "Seccomp") == SECCOMP_MODE_DISABLED && is_in_first_user_namespace();
}

/// Runs in the child of a process with threads, so it makes system calls and nothing else.
[[noreturn]] void exit_with_trial_of_reading() {
  ::prctl(PR_SET_DUMPABLE, 0);  // A filter that kills would leave a core file.
  ::signal(SIGSYS, SIG_DFL);
  char from = 1;
  char to = 0;
  const iovec remote{&from, 1};
  const iovec local{&to, 1};
  ::syscall(SYS_process_vm_readv, ::syscall(SYS_gettid), &local, 1, &remote, 1, 0);
  for (;;) ::syscall(SYS_exit_group, to == from ? 0 : 1);
}

}  // namespace

std::uint64_t count_filters_of(pid_t tid) { return seccomp_filters(read_task_file(tid, "status")); }

bool has_filter_of_its_own(pid_t tid) {
  return count_filters_of(tid) > count_filters_of(::getpid());
}

Result<void> check_seccomp(const Tracee& tracee, std::span<const NamedCall> calls,
                           std::uint64_t trusted) {
  const std::uint64_t mode = seccomp_mode_of(tracee.tid());
  if (mode == SECCOMP_MODE_DISABLED) return {};
  if (mode == SECCOMP_MODE_STRICT) {
    return Error{EPERM, "the process is in seccomp's strict mode, which would kill it"};
  }
  if (std::vector verdicts(calls.size(), FilterVerdict::kAllows);
      add_verdicts(tracee, calls, verdicts)) {
    const auto fatal = std::ranges::find(verdicts, FilterVerdict::kMayKill);
    if (fatal == verdicts.end()) return {};
    return Error{EPERM, fmt::format("the process's seccomp filter might kill it for calling {}",
                                    calls[fatal - verdicts.begin()].name)};
  }
  if (trusted != 0 && count_filters_of(tracee.tid()) <= trusted) return {};
  return Error{EPERM,
               "the process has a seccomp filter that might kill it, and reading the filter takes "
               "CAP_SYS_ADMIN; if it will not, write 1 to utracefs/trust_seccomp"};
}

std::optional<std::vector<FilterVerdict>> judge_filters_of(pid_t pid, const RemoteMemory& memory,
                                                           std::span<const NamedCall> calls) {
  const std::vector<pid_t> threads = list_threads(pid);
  const auto is_free = [](pid_t tid) { return seccomp_mode_of(tid) == SECCOMP_MODE_DISABLED; };
  if (threads.empty()) return std::nullopt;
  std::vector verdicts(calls.size(), FilterVerdict::kAllows);
  if (std::ranges::all_of(threads, is_free)) return verdicts;
  if (!may_read_filters()) return std::nullopt;

  const auto judge_thread = [&](Tracee& tracee) -> Result<void> {
    if (is_free(tracee.tid()) || add_verdicts(tracee, calls, verdicts)) return {};
    return os_error("cannot read a seccomp filter");
  };
  const Result<void> judged = with_process_paused(
      pid, memory, [&](PausedProcess& process) { return process.for_each_thread(judge_thread); });
  return judged ? std::optional(verdicts) : std::nullopt;
}

bool own_filters_allow_reading_memory() {
  if (seccomp_mode_of(::gettid()) == SECCOMP_MODE_DISABLED) return true;
  // With no exit signal, the child is hidden from the program's own handlers and waits.
  const auto child = static_cast<pid_t>(::syscall(SYS_clone, 0, 0, 0, 0, 0));
  if (child == 0) exit_with_trial_of_reading();
  if (child < 0) return false;
  int status = -1;
  for (Patience patience(std::chrono::seconds(5));
       ::waitpid(child, &status, WNOHANG | __WALL) == 0;) {
    if (!patience.wait()) ::kill(child, SIGKILL);  // The filter's supervisor does not answer.
  }
  return status == 0;
}

}  // namespace utracefs::probes
