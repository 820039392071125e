#include "daemon/mount_point.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>

#include "daemon/system/files.h"
#include "daemon/system/mounts.h"
#include "daemon/system/process.h"
#include "fs/mount.h"
#include "probes/base/text.h"

namespace utracefs::cli {
namespace {

bool is_utracefs_mount(const std::string& path) {
  const auto table = mount_table();
  const auto top = std::find_if(table.rbegin(), table.rend(),
                                [&](const MountEntry& entry) { return entry.directory == path; });
  return top != table.rend() && top->type == fs::kMountType;
}

Result<void> check_fuse_device() {
  const UniqueFd device(::open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (device) return {};
  Error error = os_error("cannot open /dev/fuse");
  error.message += error.code == EACCES
                       ? "; ask for read and write access to it (its usual mode is 666)"
                       : "; load the module with `modprobe fuse`, or start the container with "
                         "`--device /dev/fuse --cap-add SYS_ADMIN`";
  return error;
}

}  // namespace

bool means_daemon_died(int code) { return code == ENOTCONN || code == ECONNABORTED; }

Result<void> unmount_lazily(const std::string& path) {
  if (::umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) return {};
  auto helper = Child::start([&] { return execute({"fusermount3", "-u", "-z", "--", path}); });
  UTRACEFS_TRY(helper);
  if (helper->wait() == 0) return {};
  return Error{EPERM, fmt::format("cannot take away the mount on {}; its owner or root can, with "
                                  "`fusermount3 -u`",
                                  printable(path))};
}

Result<std::string> prepare_mount_point(const std::string& directory) {
  auto path = canonical_path(directory);
  if (!path) {
    Error error = path.error();
    if (error.code == ENOENT) error.message += "; make the directory first";
    return error;
  }
  UTRACEFS_TRY(clear_stale_mounts(*path));
  const UniqueFd opened(::open(path->c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!opened) return os_error("cannot mount on " + printable(directory));
  UTRACEFS_TRY(check_fuse_device());
  return path;
}

Result<void> clear_stale_mounts(const std::string& directory) {
  const auto path = canonical_path(directory);
  UTRACEFS_TRY(path);
  while (is_utracefs_mount(*path)) {
    struct statfs unused{};  // the kernel never answers statfs from a cache
    if (::statfs(path->c_str(), &unused) == 0 || !means_daemon_died(errno)) {
      return Error{EBUSY, fmt::format("{0} is a utracefs mount already; use it, or end it with "
                                      "`fusermount3 -u {0}`",
                                      printable(directory))};
    }
    UTRACEFS_TRY(unmount_lazily(*path));
  }
  return {};
}

Result<std::string> engine_address(const std::string& directory) {
  const auto address = read_file(directory + '/' + fs::kAddressFile);
  if (address) return address->substr(0, address->find('\n'));

  const int code = address.error().code;
  const std::string name = printable(directory);
  if (means_daemon_died(code)) {
    return Error{code, fmt::format("the daemon of {0} has died; start another with "
                                   "`utracefs mount {0}`",
                                   name)};
  }
  if (code == EACCES || code == EPERM) {
    return Error{code, fmt::format("no permission to use {}; a mount serves only the user who made "
                                   "it, so make your own with `utracefs mount`",
                                   name)};
  }
  if (code == ENOENT || code == ENOTDIR) {
    return Error{code, fmt::format("{0} is not a utracefs mount; make it one with "
                                   "`utracefs mount {0}`",
                                   name)};
  }
  return os_error(name, code);
}

bool is_traced(const std::string& directory, pid_t pid) {
  const auto targets = read_file(directory + "/utracefs/targets");
  return targets && std::ranges::any_of(split(*targets, "\n"), [&](const std::string& line) {
           const Words fields = split(line, " \t");
           return !fields.empty() && fields.front() == std::to_string(pid) &&
                  fields.back() == "traced";
         });
}

}  // namespace utracefs::cli
