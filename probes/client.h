#pragma once

#include <sys/types.h>

#include <string>

#include "probes/base/result.h"

namespace utracefs::agent {
struct Note;
}

/// How a process comes under an Engine, given Engine::address().
///
/// These calls block until the engine answers, so make them from another process or thread.
namespace utracefs::probes {

/// A program joins before its constructors run if it starts with the agent in LD_PRELOAD and the
/// engine's address in this variable.
inline constexpr const char* kAddressVariable = "UTRACEFS_ADDRESS";
inline constexpr const char* kAgentFileName = "libutracefs-agent.so";

/// Checks that the engine answers, admits this user, has room and is of this version.
Result<void> check_engine(const std::string& address);

/// Has the engine count and name the calling process, which is about to run untraced.
Result<void> report_untraced(const std::string& address, const agent::Note& note);

/// Loads the agent into a running process. Returns once its enabled probes are armed.
Result<void> attach_process(const std::string& address, pid_t pid, const std::string& agent_path);

/// Restores a target's code and lets it go.
Result<void> detach_process(const std::string& address, pid_t pid);

}  // namespace utracefs::probes
