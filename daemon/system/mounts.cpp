#include "daemon/system/mounts.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <mntent.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>
#include <memory>

#include "daemon/system/files.h"

namespace utracefs::cli {
namespace {

Result<void> enter_user_namespace() {
  const uid_t user = ::geteuid();
  const gid_t group = ::getegid();
  if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return os_error("unshare");
  UTRACEFS_TRY(write_file("/proc/self/setgroups", "deny"));
  UTRACEFS_TRY(write_file("/proc/self/uid_map", fmt::format("{0} {0} 1", user)));
  return write_file("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
}

/// Covers a directory with a tmpfs in which each of its entries is bound.
Result<void> cover_with_likeness(const std::string& directory) {
  struct Entry {
    std::string path;
    bool is_directory;
    DetachedTree tree;
  };
  std::vector<Entry> entries;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
    auto tree = DetachedTree::copy_of(entry.path());
    if (tree) entries.push_back({entry.path(), entry.is_directory(ignored), *std::move(tree)});
  }
  UTRACEFS_TRY(mount_tmpfs(directory));
  for (Entry& entry : entries) {
    UTRACEFS_TRY(entry.is_directory ? make_directory(entry.path) : write_file(entry.path, ""));
    UTRACEFS_TRY(std::move(entry.tree).attach_at(entry.path));
  }
  return {};
}

}  // namespace

std::vector<MountEntry> mount_table() {
  std::vector<MountEntry> table;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(::setmntent("/proc/self/mounts", "re"),
                                                   ::endmntent);
  if (!file) return table;
  while (const mntent* entry = ::getmntent(file.get())) {
    table.push_back({entry->mnt_dir, entry->mnt_type});
  }
  return table;
}

Result<void> enter_private_mount_namespace() {
  if (::unshare(CLONE_NEWNS) != 0) {
    if (const auto entered = enter_user_namespace(); !entered) {
      return Error{entered.error().code,
                   "cannot make a user namespace (" + entered.error().message +
                       "); allow unprivileged ones, run this as root, or use the mount's files "
                       "where they are"};
    }
  }
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return os_error("cannot make the mounts private (in a chroot, its root must be a mount point)");
  }
  return {};
}

Result<DetachedTree> DetachedTree::copy_of(const std::string& path) {
  UniqueFd tree(
      ::open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE));
  if (!tree) return os_error("cannot bind " + path);
  return DetachedTree(std::move(tree));
}

Result<void> DetachedTree::attach_at(const std::string& path) && {
  if (::move_mount(tree_.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH) != 0) {
    return os_error("cannot mount on " + path);
  }
  return {};
}

Result<void> bind_over(const std::string& path, const std::string& source) {
  auto tree = DetachedTree::copy_of(source);
  UTRACEFS_TRY(tree);
  return (*std::move(tree)).attach_at(path);
}

Result<void> mount_tmpfs(const std::string& path) {
  if (::mount("tmpfs", path.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") != 0) {
    return os_error("cannot mount a tmpfs on " + path);
  }
  return {};
}

Result<void> make_read_only(const std::string& path) {
  UTRACEFS_TRY(bind_over(path, path));
  // A user namespace may add restrictions to a mount, but may not leave one out.
  constexpr unsigned long kRestrictions = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
  if (::mount(nullptr, path.c_str(), nullptr, MS_REMOUNT | MS_BIND | kRestrictions, nullptr) != 0) {
    return os_error("cannot make " + path + " read-only");
  }
  return {};
}

Result<void> provide_directory(const std::string& path) {
  if (exists(path)) return {};
  const std::string parent = path.substr(0, path.rfind('/'));
  if (parent.empty()) return os_error(path, ENOENT);
  UTRACEFS_TRY(provide_directory(parent));
  UTRACEFS_TRY(cover_with_likeness(parent));
  return make_directory(path);
}

}  // namespace utracefs::cli
