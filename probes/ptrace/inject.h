#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "probes/base/result.h"
#include "probes/base/unique_fd.h"

namespace utracefs::probes {

/// Makes a running process load the agent, unless it has it, and call
///
///     int utracefs_agent_attach(int socket, const char* address);  // 0 or an errno
///
/// `socket` is one end of a SOCK_SEQPACKET pair that the process itself made, and the agent closes
/// it. `deliver` gets the other end before the call is made. The agent takes no lock and calls
/// only `__register_atfork` in libc; it answers EAGAIN if the thread was inside one of its
/// handlers, and gives up by itself if the engine is silent.
///
/// The process goes on unharmed if the caller is killed at any point. It is no longer ptraced when
/// this returns. An error names the cause.
Result<void> inject_agent(pid_t pid, const std::string& agent_path, const std::string& address,
                          const std::function<Result<void>(UniqueFd)>& deliver);

}  // namespace utracefs::probes
