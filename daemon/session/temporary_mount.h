#pragma once

#include <optional>
#include <string>

#include "daemon/system/process.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {

/// A mount in a folder of its own, and its daemon. Both go with this object, or with this process
/// if it is killed. Every target's code has been restored when the destructor returns.
class TemporaryMount {
 public:
  /// Reports a failure. `kernel` is fs::MountOptions::kernel.
  explicit TemporaryMount(bool kernel);
  TemporaryMount(const TemporaryMount&) = delete;
  TemporaryMount& operator=(const TemporaryMount&) = delete;
  ~TemporaryMount();

  explicit operator bool() const { return server_.has_value(); }
  const std::string& directory() const { return directory_; }

  /// Takes the mount out of the file tree, and removes its folder. From then on only a descriptor
  /// keeps it alive, so nothing remains even if the daemon is killed too. directory() still leads
  /// to it, in this process and in a child until it executes a program.
  Result<void> hide();

 private:
  std::string directory_;
  std::optional<Child> server_;
  UniqueFd hidden_root_;
};

}  // namespace utracefs::cli
