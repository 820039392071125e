#pragma once

// What the kernel's uprobes need of a processor: where calls have their arguments, and which
// instructions the kernel can step over.
#if defined(__x86_64__)
#include "probes/arch/x86_64/uprobe.h"
#else
#error "probes/arch has no folder for this processor"
#endif
