#pragma once

// What patching needs of a processor: decoding and relocating an Instruction, the sizes in a
// PatchPlan, a Trampoline's Blueprint and its jumps, whether a LiveWrite can tear, and the
// KnownRegisters at a system call.
#if defined(__x86_64__)
#include "probes/arch/x86_64/instruction.h"
#include "probes/arch/x86_64/known_registers.h"
#include "probes/arch/x86_64/live_write.h"
#include "probes/arch/x86_64/patch_plan.h"
#include "probes/arch/x86_64/relocate.h"
#include "probes/arch/x86_64/trampoline.h"
#else
#error "probes/arch has no folder for this processor"
#endif
