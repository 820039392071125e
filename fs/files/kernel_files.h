#pragma once

#include "fs/files/layout.h"
#include "probes/kernel/kernel_engine.h"

namespace utracefs::fs {

/// `utracefs/kernel_targets`, which only a mount with `--kernel` has.
void add_kernel_files(Layout& layout, probes::kernel::KernelEngine& engine, ErrorLog& log);

}  // namespace utracefs::fs
