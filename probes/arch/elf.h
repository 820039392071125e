#pragma once

// What ELF calls a processor and its relocations, in `elf_machine`.
#if defined(__x86_64__)
#include "probes/arch/x86_64/elf.h"
#else
#error "probes/arch has no folder for this processor"
#endif
