#pragma once

#include <map>
#include <optional>
#include <vector>

#include "probes/arch/thread.h"
#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"
#include "probes/elf/unwinder.h"

namespace utracefs::probes {

/// Whether a thread that waits in `call` holds none of the locks that libc takes for itself.
bool is_ordinary_wait(const SystemCall& call);

/// Whether a stopped thread is inside a restartable sequence, which a detour would not abort.
bool is_in_restartable_sequence(pid_t tid, const RemoteMemory& memory, const ThreadState& state);

/// Tells from a stopped thread's call stack whether it could call dlopen there.
///
/// It could not inside the loader, an allocator, a signal handler or a callback from libc, nor in
/// libc itself except at a plain system call. Frames without unwind information hide their callers.
class SafeMoment {
 public:
  explicit SafeMoment(const RemoteMemory& memory) : memory_(memory) {}

  /// Reads the files that every stack needs, so that no thread is stopped meanwhile.
  void prepare(pid_t tid, const std::vector<MapEntry>& map);
  bool allows_dlopen(pid_t tid, const std::vector<MapEntry>& map, const ThreadState& state);

 private:
  enum class Owner : std::uint8_t {
    kProgram,
    kProgramWithAllocator,  ///< An executable with a malloc of its own.
    kLibc,
    kLoaderOrAllocator,
  };
  struct Code {
    Owner owner = Owner::kProgram;
    std::optional<Unwinder::Module> module;
  };

  const Code& code_at(pid_t tid, const std::vector<MapEntry>& map, RemoteAddress address);
  std::vector<RemoteAddress> call_stack(pid_t tid, const std::vector<MapEntry>& map,
                                        const ThreadState& state);
  bool is_signal_return(RemoteAddress address) const;

  const RemoteMemory& memory_;
  Unwinder unwinder_;
  std::map<std::pair<RemoteAddress, FileId>, Code> code_;  ///< By executable mapping.
};

}  // namespace utracefs::probes
