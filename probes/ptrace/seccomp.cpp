#include "probes/ptrace/seccomp.h"

#include <fmt/core.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>

#include <cstddef>
#include <optional>
#include <set>
#include <vector>

#include "probes/base/task.h"

namespace utracefs::probes {
namespace {

/// A filter's accumulator; empty if it depends on the call's arguments.
using FilterValue = std::optional<std::uint32_t>;

bool is_fatal_verdict(FilterValue verdict) {
  if (!verdict) return true;
  const std::uint32_t action = *verdict & SECCOMP_RET_ACTION_FULL;
  return action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG && action != SECCOMP_RET_ERRNO &&
         action != SECCOMP_RET_TRACE && action != SECCOMP_RET_USER_NOTIF;
}

/// Empty if it can go either way.
std::optional<bool> filter_branch_taken(const sock_filter& jump, FilterValue value) {
  if (!value || BPF_SRC(jump.code) != BPF_K) return std::nullopt;
  switch (BPF_OP(jump.code)) {
    case BPF_JEQ:
      return *value == jump.k;
    case BPF_JGT:
      return *value > jump.k;
    case BPF_JGE:
      return *value >= jump.k;
    default:
      return (*value & jump.k) != 0;
  }
}

FilterValue filter_value_after(const sock_filter& step, FilterValue value, int number) {
  switch (step.code) {
    case BPF_LD | BPF_W | BPF_ABS:
      if (step.k == offsetof(seccomp_data, nr)) return number;
      if (step.k == offsetof(seccomp_data, arch)) return AUDIT_ARCH_X86_64;
      return std::nullopt;
    case BPF_ALU | BPF_AND:
      return value ? FilterValue(*value & step.k) : std::nullopt;
    case BPF_ST:
    case BPF_STX:
    case BPF_MISC:  // Copies the accumulator to X.
      return value;
    default:
      return std::nullopt;
  }
}

}  // namespace

bool filter_may_kill(std::span<const sock_filter> filter, int number) {
  // Jumps go forward only, so taking the paths in order visits each state once.
  std::set<std::pair<std::size_t, FilterValue>> paths{{0, std::nullopt}};
  while (!paths.empty()) {
    const auto [at, value] = paths.extract(paths.begin()).value();
    if (at >= filter.size()) return true;
    const sock_filter& step = filter[at];
    if (BPF_CLASS(step.code) == BPF_RET) {
      if (is_fatal_verdict(BPF_RVAL(step.code) == BPF_K ? step.k : value)) return true;
    } else if (BPF_CLASS(step.code) != BPF_JMP) {
      paths.emplace(at + 1, filter_value_after(step, value, number));
    } else if (BPF_OP(step.code) == BPF_JA) {
      paths.emplace(at + 1 + step.k, value);
    } else {
      const std::optional<bool> taken = filter_branch_taken(step, value);
      if (taken.value_or(true)) paths.emplace(at + 1 + step.jt, value);
      if (!taken.value_or(false)) paths.emplace(at + 1 + step.jf, value);
    }
  }
  return false;
}

std::uint64_t count_filters_of(pid_t tid) { return seccomp_filters(read_task_file(tid, "status")); }

Result<void> check_seccomp(const Tracee& tracee, std::span<const NamedCall> calls,
                           std::uint64_t trusted) {
  const std::string status = read_task_file(tracee.tid(), "status");
  const std::uint64_t mode = numeric_field(status, "Seccomp");
  if (mode == SECCOMP_MODE_DISABLED) return {};
  if (mode == SECCOMP_MODE_STRICT) {
    return Error{EPERM, "the process is in seccomp's strict mode, which would kill it"};
  }
  std::vector<sock_filter> filter(BPF_MAXINSNS);
  for (long index = 0;; ++index) {
    const long length = ::ptrace(PTRACE_SECCOMP_GET_FILTER, tracee.tid(), index, filter.data());
    if (length < 0 && errno == ENOENT) return {};
    if (length < 0) break;
    for (const NamedCall& call : calls) {
      if (filter_may_kill(std::span(filter).first(length), call.number)) {
        return Error{EPERM, fmt::format("the process's seccomp filter might kill it for calling {}",
                                        call.name)};
      }
    }
  }
  if (trusted != 0 && count_filters_of(tracee.tid()) <= trusted) return {};
  return Error{EPERM,
               "the process has a seccomp filter that might kill it, and reading the filter takes "
               "CAP_SYS_ADMIN; if it will not, write 1 to utracefs/trust_seccomp"};
}

}  // namespace utracefs::probes
