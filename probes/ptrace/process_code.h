#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <vector>

#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"
#include "probes/elf/unwinder.h"
#include "probes/ptrace/allocator.h"

namespace utracefs::probes {

/// What is known of one executable mapping of a process that has no agent to ask.
struct MappedCode {
  enum class Owner : std::uint8_t {
    kProgram,
    kProgramWithAllocator,  ///< An executable with a malloc of its own.
    kAllocatorLibrary,
    kLibc,
    kLoader,
    kProbe,  ///< The agent, or trampolines.
  };
  /// Some of libc's functions; see probes/libc/functions.h.
  struct Functions {
    std::vector<Range<RemoteAddress>> ranges;

    bool contain(RemoteAddress address) const;
  };

  Owner owner = Owner::kProgram;
  std::optional<Unwinder::Module> module;  ///< Empty if its file is out of reach.
  std::optional<Allocator> allocator;      ///< If it has one, and `module` is there.
  Functions locked;
  Functions lock_free;
  Functions lock_free_for_any_caller;
};

/// Reads each mapping's file once, when it is first asked for.
class ProcessCode {
 public:
  explicit ProcessCode(const RemoteMemory& memory) : memory_(memory) {}

  const MappedCode& at(pid_t tid, const std::vector<MapEntry>& map, RemoteAddress address);

 private:
  MappedCode read(pid_t tid, const std::vector<MapEntry>& map, const MapEntry& entry) const;

  const RemoteMemory& memory_;
  std::map<std::pair<RemoteAddress, FileId>, MappedCode> known_;
};

}  // namespace utracefs::probes
