#pragma once

#include <memory>

#include "fs/control/arming.h"
#include "fs/control/drain_access.h"
#include "fs/files/layout.h"

namespace utracefs::fs {

/// The top directory. All that it is given must outlive it.
std::unique_ptr<Directory> make_root_directory(const Layout& layout, Model& model, Arming& arming,
                                               DrainAccess& drain);

}  // namespace utracefs::fs
