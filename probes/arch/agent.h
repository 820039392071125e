#pragma once

// What the agent needs of a processor: single instructions in `machine`, the HitFrame that its
// entry code builds, and the records of return stubs.
#if defined(__x86_64__)
#include "probes/arch/x86_64/guarded_load.h"
#include "probes/arch/x86_64/hit_frame.h"
#include "probes/arch/x86_64/machine.h"
#include "probes/arch/x86_64/vectors.h"
#else
#error "probes/arch has no folder for this processor"
#endif
