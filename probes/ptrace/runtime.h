#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"

/// What a process is linked with, as far as injecting the agent goes.
namespace utracefs::probes {

/// Each goes by the name of the mapped file.
bool is_libc(const MapEntry& entry);
/// Whether it is glibc's dynamic loader.
bool is_loader(const MapEntry& entry);
bool is_agent(const MapEntry& entry);

struct Glibc {
  RemoteAddress dlopen;
  RemoteAddress dlerror;
  RemoteAddress errno_location;
};

/// Fails for a program that cannot load the agent, and says what kind it is. Fails with kTryAgain
/// while the program is starting.
Result<Glibc> find_glibc(pid_t tid, const std::vector<MapEntry>& map, const RemoteMemory& memory);

/// The address of `utracefs_agent_attach`, if the process has the agent.
std::optional<RemoteAddress> find_agent(const std::vector<MapEntry>& map,
                                        const RemoteMemory& memory);

}  // namespace utracefs::probes
