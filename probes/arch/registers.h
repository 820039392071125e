#pragma once

// A processor's registers: Register, and UnwindRegisters by DWARF number.
#if defined(__x86_64__)
#include "probes/arch/x86_64/registers.h"
#else
#error "probes/arch has no folder for this processor"
#endif
