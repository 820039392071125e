#pragma once

#include <functional>
#include <memory>
#include <string>

#include "fs/tree/node.h"
#include "probes/base/loop.h"

namespace utracefs::fs {

/// A tree that is mounted, and served from the loop.
class Session {
 public:
  /// `source` is the first column of /proc/mounts.
  static Result<std::unique_ptr<Session>> mount(Loop& loop, std::unique_ptr<Directory> root,
                                                const std::string& directory,
                                                const std::string& source,
                                                std::function<void()> on_unmounted);
  /// Fails the requests that wait, running the loop until they have ended, and unmounts.
  virtual ~Session() = default;

  /// Some node is no longer alive, so its inode can be freed.
  virtual void on_node_removed() = 0;
};

}  // namespace utracefs::fs
