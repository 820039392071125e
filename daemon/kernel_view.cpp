#include "daemon/kernel_view.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "daemon/system/files.h"
#include "daemon/system/mounts.h"
#include "daemon/words.h"
#include "probes/base/text.h"

namespace utracefs::cli {
namespace {

constexpr const char* kTracing = "/sys/kernel/tracing";
constexpr const char* kDebug = "/sys/kernel/debug";
constexpr const char* kDebugTracing = "/sys/kernel/debug/tracing";

/// Sysctls that tracing tools write, or read to learn whether /proc/kallsyms shows addresses.
constexpr std::array<std::pair<const char*, const char*>, 5> kPrivateSysctls = {{
    {"ftrace_enabled", "1\n"},
    {"kptr_restrict", "0\n"},
    {"perf_event_paranoid", "1\n"},
    {"sched_rt_runtime_us", "950000\n"},
    {"stack_tracer_enabled", "0\n"},
}};

bool is_kernel_tracing(std::string_view type) { return type == "tracefs" || type == "debugfs"; }

/// Covers them, since a user namespace may not unmount what it has inherited.
Result<void> hide_host_tracing() {
  for (const MountEntry& mount : mount_table()) {
    if (!is_kernel_tracing(mount.type) || !exists(mount.directory)) continue;
    if (!mount_tmpfs(mount.directory)) UTRACEFS_TRY(bind_over(mount.directory, "/dev/null"));
  }
  return {};
}

Result<void> place_tracefs(DetachedTree tracefs) {
  UTRACEFS_TRY(provide_directory(kTracing));
  UTRACEFS_TRY(provide_directory(kDebug));
  UTRACEFS_TRY(std::move(tracefs).attach_at(kTracing));
  UTRACEFS_TRY(mount_tmpfs(kDebug));
  UTRACEFS_TRY(make_directory(kDebugTracing));
  UTRACEFS_TRY(bind_over(kDebugTracing, kTracing));
  return bind_over("/proc/kallsyms", std::string(kTracing) + "/utracefs/kallsyms");
}

/// Covers a file with a writable one, which is kept in the tmpfs on kDebug.
Result<void> replace_file(const std::string& path, std::string_view content) {
  const std::string stand_in = std::string(kDebug) + "/." + std::string(base_name(path));
  UTRACEFS_TRY(write_file(stand_in, content));
  return bind_over(path, stand_in);
}

Result<void> shield_sysctls() {
  UTRACEFS_TRY(make_read_only("/proc/sys"));
  for (const auto& [name, value] : kPrivateSysctls) {
    const std::string path = std::string("/proc/sys/kernel/") + name;
    if (exists(path)) UTRACEFS_TRY(replace_file(path, value));
  }
  return {};
}

/// Tools take the first line that names tracefs, and mount the real one if there is none.
Result<void> announce_tracefs() {
  const auto real = read_file("/proc/self/mounts");
  UTRACEFS_TRY(real);
  std::string table =
      "tracefs /sys/kernel/tracing tracefs rw,nosuid,nodev 0 0\n"
      "debugfs /sys/kernel/debug debugfs rw,nosuid,nodev 0 0\n"
      "tracefs /sys/kernel/debug/tracing tracefs rw,nosuid,nodev 0 0\n";
  for (const std::string& line : split(*real, "\n")) {
    const Words fields = split(line, " ");
    const bool covered = fields.size() < 3 || is_kernel_tracing(fields[2]) ||
                         fields[1].starts_with(kTracing) || fields[1].starts_with(kDebug);
    if (!covered) table += line + '\n';
  }
  return replace_file("/proc/mounts", table);
}

/// Keeps every program that is executed from here on, root's too, from changing the mounts.
Result<void> give_up_mounting() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) != 0) return os_error("capget");
  sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].inheritable &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
  if (::syscall(SYS_capset, &header, sets.data()) != 0 ||
      ::prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) != 0) {
    return os_error("cannot give up CAP_SYS_ADMIN");
  }
  return {};
}

/// A working directory stays in the mount that it was opened in, even once that is covered.
Result<void> leave_covered_directory(const std::string& path) {
  const bool covered =
      path.starts_with("/sys/") || path.starts_with("/proc/") ||
      std::ranges::any_of(mount_table(), [&](const MountEntry& mount) {
        return is_kernel_tracing(mount.type) && (path + '/').starts_with(mount.directory + '/');
      });
  if (covered && ::chdir(path.c_str()) != 0 && ::chdir("/") != 0) return os_error("chdir");
  return {};
}

}  // namespace

Result<void> enter_kernel_view(const std::string& directory) {
  const auto working_directory = canonical_path("/proc/self/cwd");
  UTRACEFS_TRY(working_directory);
  UTRACEFS_TRY(enter_private_mount_namespace());
  auto tracefs = DetachedTree::copy_of(directory);
  UTRACEFS_TRY(tracefs);
  UTRACEFS_TRY(hide_host_tracing());
  UTRACEFS_TRY(place_tracefs(*std::move(tracefs)));
  UTRACEFS_TRY(shield_sysctls());
  UTRACEFS_TRY(announce_tracefs());
  UTRACEFS_TRY(leave_covered_directory(*working_directory));
  return give_up_mounting();
}

}  // namespace utracefs::cli
