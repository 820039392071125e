#pragma once

#include <functional>
#include <memory>

#include "fs/mount.h"
#include "fs/tree/node.h"

namespace utracefs::fs {

/// Mounts `root` and serves it from the loop. Destroying the result unmounts it.
Result<std::unique_ptr<Mount>> serve_tree(Loop& loop, std::unique_ptr<Directory> root,
                                          const MountOptions& options,
                                          std::function<void()> on_unmounted);

}  // namespace utracefs::fs
