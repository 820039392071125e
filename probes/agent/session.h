#pragma once

#include "probes/abi/protocol.h"

#pragma GCC visibility push(hidden)

/// Joins the process to an engine. No descriptor stays open afterwards.
namespace utracefs::agent {

/// Chooses sizes that fit the process's address space, and closes the gate.
void prepare_process();

/// Returns 0 or an errno. With a `socket` of -1, it connects to the engine itself.
int start_session(const EngineAddress& address, Hello::Kind kind, int socket);

/// The program is about to limit or lock its address space. Gives back what the shared memory
/// would take beyond its share of `limit` bytes, and joins the engine afresh.
void fit_address_space(std::uint64_t limit);

/// Does nothing unless a fork has wiped the gate.
void rejoin_after_fork();

}  // namespace utracefs::agent

#pragma GCC visibility pop
