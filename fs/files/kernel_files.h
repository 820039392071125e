#pragma once

#include "fs/control/function_tracing.h"
#include "fs/control/off_cpu.h"
#include "fs/files/layout.h"
#include "probes/kernel/kernel_engine.h"

namespace utracefs::fs {

/// `utracefs/kernel_targets` and `utracefs/off_cpu`, which only a mount with `--kernel` has.
void add_kernel_files(Layout& layout, probes::kernel::KernelEngine& engine, ErrorLog& log,
                      OffCpu& off_cpu, FunctionTracing& tracing);

}  // namespace utracefs::fs
