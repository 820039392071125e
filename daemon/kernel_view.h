#pragma once

#include <string>

#include "probes/base/result.h"

namespace utracefs::cli {

/// Moves this process into a namespace in which the mount at `directory` stands for the kernel.
///
/// Tools then find the mount wherever they look for tracefs, and its symbols in /proc/kallsyms.
/// The host's tracefs and debugfs are hidden and cannot be mounted again, and its sysctls are
/// read-only. That keeps a tool which runs as root from driving the real kernel by mistake; it
/// does not confine a hostile one. The process must have one thread.
Result<void> enter_kernel_view(const std::string& directory);

}  // namespace utracefs::cli
