#pragma once

// What ptrace needs of a processor: a stopped thread's ThreadState and VectorState, the
// SignalContext that the kernel saves, the DetourCode by which a borrowed thread returns, the
// TransferCode by which it finishes a call, and whether an instruction changes memory.
#if defined(__x86_64__)
#include "probes/arch/x86_64/detour.h"
#include "probes/arch/x86_64/memory_operand.h"
#include "probes/arch/x86_64/signal_frame.h"
#include "probes/arch/x86_64/thread_state.h"
#include "probes/arch/x86_64/transfer_code.h"
#else
#error "probes/arch has no folder for this processor"
#endif
