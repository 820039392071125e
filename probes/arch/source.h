#pragma once

// What reading a program's variables needs of a processor: DWARF's numbers for its registers,
// where results are returned, an assembler's Operand, and the Moves that a prologue makes.
#if defined(__x86_64__)
#include "probes/arch/x86_64/convention.h"
#include "probes/arch/x86_64/moves.h"
#include "probes/arch/x86_64/operand.h"
#include "probes/arch/x86_64/semaphore_test.h"
#else
#error "probes/arch has no folder for this processor"
#endif
