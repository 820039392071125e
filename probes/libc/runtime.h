#pragma once

#include <sys/types.h>

#include <optional>
#include <string_view>
#include <vector>

#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"
#include "probes/libc/loader_locks.h"

/// What another process is linked with, as far as loading the agent into it goes.
namespace utracefs::probes {

/// Each goes by the name of the mapped file.
bool is_libc(const MapEntry& entry);
/// libc, or one of the libraries that glibc 2.34 merged into it.
bool is_part_of_libc(const MapEntry& entry);
/// Whether it is glibc's dynamic loader.
bool is_loader(const MapEntry& entry);
bool is_agent(const MapEntry& entry);

struct Glibc {
  RemoteAddress dlopen;
  std::uint64_t dlopen_flags = 0;  ///< To add to the caller's.
  RemoteAddress dlerror;           ///< 0 if that dlopen leaves no message.
  RemoteAddress errno_location;
  LoaderLocks locks;
  /// pthread_mutex_trylock and its opposite. 0 in a program that cannot have threads.
  RemoteAddress try_lock;
  RemoteAddress unlock;
};

/// Fails for a program that cannot load the agent, and says what kind it is. Fails with kTryAgain
/// while the program is starting.
Result<Glibc> find_glibc(pid_t tid, const std::vector<MapEntry>& map, const RemoteMemory& memory);

/// Whether a thread of `pid` may call glibc. One made by a bare clone has no thread-local storage
/// of its own.
bool is_known_to_glibc(pid_t pid, pid_t tid, RemoteAddress thread_pointer,
                       const RemoteMemory& memory);

/// What the agent exports under `name`, if the process has the agent.
std::optional<RemoteAddress> find_in_agent(const std::vector<MapEntry>& map,
                                           const RemoteMemory& memory, std::string_view name);

/// Whether the process has a sanitizer that maps terabytes of shadow memory.
bool has_shadow_memory(const std::vector<MapEntry>& map, const RemoteMemory& memory);

}  // namespace utracefs::probes
