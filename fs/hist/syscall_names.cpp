#include "fs/hist/syscall_names.h"

#include <string_view>

#include "fs/text/scan.h"
#include "probes/arch/names.h"

namespace utracefs::fs {
namespace {

/// Those that have one number on every architecture, in order from kFirstCommonSyscall.
constexpr std::uint64_t kFirstCommonSyscall = 424;
constexpr std::string_view kCommonSyscalls =
    "pidfd_send_signal io_uring_setup io_uring_enter io_uring_register open_tree move_mount "
    "fsopen fsconfig fsmount fspick pidfd_open clone3 close_range openat2 pidfd_getfd faccessat2 "
    "process_madvise epoll_pwait2 mount_setattr quotactl_fd landlock_create_ruleset "
    "landlock_add_rule landlock_restrict_self memfd_secret process_mrelease futex_waitv "
    "set_mempolicy_home_node cachestat fchmodat2 map_shadow_stack futex_wake futex_wait "
    "futex_requeue statmount listmount lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal";

}  // namespace

std::string syscall_name(std::uint64_t number) {
  static const auto kOwn = split_words(probes::kOwnSyscallNames);
  static const auto kCommon = split_words(kCommonSyscalls);
  if (number < kOwn.size()) return "sys_" + std::string(kOwn[number]);
  number -= kFirstCommonSyscall;
  return number < kCommon.size() ? "sys_" + std::string(kCommon[number]) : "unknown_syscall";
}

}  // namespace utracefs::fs
