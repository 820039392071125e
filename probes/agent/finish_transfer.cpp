// Only a tracer sends a thread to this code; see TransferCode.

#include "probes/arch/thread.h"

UTRACEFS_DEFINE_TRANSFER_CODE();
