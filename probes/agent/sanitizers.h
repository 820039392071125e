#pragma once

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// Starts AddressSanitizer, if the program has it, in a way that keeps it from seeing the agent. It
/// would end a program in which another library is loaded before its own.
void start_sanitizer();

}  // namespace utracefs::agent

#pragma GCC visibility pop
