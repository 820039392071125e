#pragma once

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

/// A new program's part in patching itself. Its own stores take half as long as the engine's writes
/// through /proc, and it makes them while the engine writes the trampolines.
namespace utracefs::agent {

/// Makes the mapping writable, if the kernel lets it, and has the pages copied.
void open_code(const OwnCode& code);

/// The same before the engine has looked at the process, for the mapping that has that size. A
/// wrong guess costs only memory.
void expect_code(const OwnCode& last);

/// Writes the jumps that are owed, if any, and makes the mapping read-only again. The engine must
/// have sent Reply::kWriteJumps, or else be writing no batch.
void close_code();

}  // namespace utracefs::agent

#pragma GCC visibility pop
