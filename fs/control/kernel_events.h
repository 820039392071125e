#pragma once

#include "fs/model/model.h"
#include "probes/kernel/kernel_engine.h"

namespace utracefs::fs {

/// Gives each of the kernel's static events a directory under `events/`. Each has one unlisted
/// definition, by which it is armed as a probe's event is.
Result<void> add_kernel_events(Model& model, probes::kernel::KernelEngine& engine);

}  // namespace utracefs::fs
