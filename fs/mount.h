#pragma once

#include <functional>
#include <memory>
#include <string>

#include "probes/base/loop.h"
#include "probes/base/result.h"

namespace utracefs::fs {

/// What /proc/mounts calls a mount of ours.
inline constexpr const char* kMountType = "fuse.utracefs";
/// The file, in the mount, that holds Engine::address() and a newline. Only the owner can read it.
inline constexpr const char* kAddressFile = "utracefs/address";

struct MountOptions {
  std::string directory;
  /// The first column of /proc/mounts.
  std::string source = "utracefs";
  /// Whether the kernel's own probes and events are offered too.
  bool kernel = false;
};

/// A mounted tracefs, with the probe engine behind it. Requests are served while the loop runs.
///
/// It starts threads, so fork before making one. Only the user who mounts it gets in.
class Mount {
 public:
  /// `on_unmounted` is called on the loop once someone else has unmounted the directory.
  static Result<std::unique_ptr<Mount>> create(Loop& loop, const MountOptions& options,
                                               std::function<void()> on_unmounted);
  /// Fails the requests that are waiting, unmounts, and restores every target's code. It runs the
  /// loop to do so, and so is not for use inside a task. The loop must not be run again afterwards.
  virtual ~Mount() = default;
};

}  // namespace utracefs::fs
