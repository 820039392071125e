#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "probes/base/remote_memory.h"
#include "probes/ptrace/held_threads.h"

namespace utracefs::probes {

/// What it takes to write another process's read-only memory, by the kernel's
/// proc_mem.force_override.
enum class CodeAccess : std::uint8_t {
  kOpen,    ///< `always`: its /proc/PID/mem.
  kTracer,  ///< `ptrace`: that file, written by the tracer of one of its threads.
  kPoke,    ///< `never`: PTRACE_POKETEXT on a stopped thread.
};

/// Finds that out, the first time, by writing back the byte at `code`.
///
/// UTRACEFS_FORCE_OVERRIDE=ptrace or never in the environment stands in for that setting.
Result<CodeAccess> find_code_access(pid_t pid, const RemoteMemory& memory, RemoteAddress code);

/// `obstacle`, which kept the caller from tracing a process, with why writing code needs that.
Error explain_code_access(CodeAccess access, Error obstacle);

/// Writes a process's code. Up to 8 bytes that lie in one page take a single copy.
class CodeWriter {
 public:
  /// For CodeAccess::kOpen.
  explicit CodeWriter(const RemoteMemory& memory) : memory_(&memory) {}
  /// For the thread that traces `thread`, for as long as it does. Fails if that is not a thread of
  /// the program that `memory` belongs to, or is not stopped though it has to be.
  static Result<CodeWriter> through(const HeldThreads::Thread& thread, const RemoteMemory& memory,
                                    CodeAccess access);

  /// Whether a longer write takes many calls, between which the caller can be killed.
  bool writes_word_by_word() const { return poked_ != nullptr; }
  Result<void> write(RemoteAddress address, std::span<const std::uint8_t> bytes) const;

 private:
  const RemoteMemory* memory_;
  std::optional<RemoteMemory> traced_;
  const Tracee* poked_ = nullptr;
};

/// Whether a thread that is running may be stopped for a write.
enum class RunningThreads : std::uint8_t { kMayStop, kMustRun };

/// Calls `work` with a writer, perhaps on another thread. At most one thread of the process is held
/// meanwhile, a sleeping one if it can be. An error says which right is missing.
Result<void> with_code_writer(pid_t pid, const RemoteMemory& memory, CodeAccess access,
                              RunningThreads running,
                              const std::function<Result<void>(const CodeWriter&)>& work);

}  // namespace utracefs::probes
