#pragma once

#include "probes/agent/environment.h"

#pragma GCC visibility push(hidden)

/// Joins the process to an engine. No descriptor stays open afterwards.
namespace utracefs::agent {

/// Chooses sizes that fit an address space of `limit` bytes, and closes the gate.
void prepare_process(std::uint64_t limit);

/// Returns 0 or an errno. With a `socket` of -1, it connects to the engine itself.
int start_session(const Invitation& invitation, Hello::Kind kind, int socket,
                  Hello::Help help = Hello::Help::kNone);

/// Tells the engine why this program will not join it.
void decline(const Invitation& invitation, Obstacle obstacle);

/// The engine of the latest session, or of the parent's.
const EngineAddress& joined_engine();

/// Whether an engine may be patching this process, which it also does while the gate is closed.
bool is_target();

/// The program is about to limit or lock its address space. Gives back what the agent would take
/// beyond its share of `limit` bytes, and joins the engine afresh. Under a very small limit,
/// nothing is recorded any more.
void fit_address_space(std::uint64_t limit);

/// Does nothing unless a fork has wiped the gate.
void rejoin_after_fork();

}  // namespace utracefs::agent

#pragma GCC visibility pop
