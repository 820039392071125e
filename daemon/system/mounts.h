#pragma once

#include <string>
#include <vector>

#include "probes/base/result.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {

struct MountEntry {
  std::string directory;
  std::string type;
};

/// This process's mounts. Of those on one directory, the visible one comes last.
std::vector<MountEntry> mount_table();

/// Moves this process into a mount namespace whose changes no other sees. A process that may not
/// make one gets a user namespace as well, in which it keeps its ids.
Result<void> enter_private_mount_namespace();

/// A copy of the mounts at and below a path, to be attached somewhere else.
class DetachedTree {
 public:
  static Result<DetachedTree> copy_of(const std::string& path);

  /// Covers `path`. If that is a symbolic link, it covers the link itself.
  Result<void> attach_at(const std::string& path) &&;

 private:
  explicit DetachedTree(UniqueFd tree) : tree_(std::move(tree)) {}

  UniqueFd tree_;
};

Result<void> bind_over(const std::string& path, const std::string& source);
Result<void> mount_tmpfs(const std::string& path);
Result<void> make_read_only(const std::string& path);

/// Makes a directory exist even in sysfs, by covering its parent with a writable likeness.
Result<void> provide_directory(const std::string& path);

}  // namespace utracefs::cli
