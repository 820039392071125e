#pragma once

// What users call a processor's registers and system calls: kRegisterNames, kStackPointer and
// kOwnSyscallNames.
#if defined(__x86_64__)
#include "probes/arch/x86_64/names.h"
#else
#error "probes/arch has no folder for this processor"
#endif
