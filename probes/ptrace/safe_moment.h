#pragma once

#include <span>
#include <vector>

#include "probes/arch/thread.h"
#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"
#include "probes/elf/unwinder.h"
#include "probes/ptrace/process_code.h"

namespace utracefs::probes {

/// Whether a thread that waits in `call` holds none of the locks that libc takes for itself.
bool is_ordinary_wait(const SystemCall& call);

/// Tells from a stopped thread's call stack whether it could call dlopen there.
///
/// It could not inside the loader, an allocator, a probe or the few functions of libc that call
/// back with a lock held; nor in libc's own code, except at a plain system call. In a signal
/// handler, the same must hold of the code that the signal interrupted.
class SafeMoment {
 public:
  explicit SafeMoment(const RemoteMemory& memory) : memory_(memory), code_(memory) {}

  /// Reads the files that every stack needs, so that no thread is stopped meanwhile.
  void prepare(pid_t tid, const std::vector<MapEntry>& map);
  /// Fails with kTryAgain, and says where the thread is.
  Result<void> check(pid_t tid, const std::vector<MapEntry>& map, const ThreadState& state);

 private:
  /// What a thread was doing when it was stopped, or when a signal came.
  enum class Activity : std::uint8_t { kRunning, kInCall, kWaiting };
  using Frames = std::span<const Unwinder::Frame>;

  const MappedCode& code_at(RemoteAddress address) { return code_.at(tid_, *map_, address); }
  Unwinder::CallStack unwind(const UnwindRegisters& registers);
  template <std::size_t kSize>
  bool has_code(RemoteAddress address, const std::array<std::uint8_t, kSize>& code) const;
  Activity activity_at_signal(RemoteAddress ip) const;
  Result<void> check_frames(Frames frames, Activity activity);
  /// Gives the activity again, as far as libc's frames at the top tell more.
  Result<Activity> check_top(Frames frames, Activity activity);
  bool is_allocating(RemoteAddress address, Activity activity);
  Result<void> check_hidden_signals(RemoteAddress sp);

  const RemoteMemory& memory_;
  ProcessCode code_;
  Unwinder unwinder_;
  /// Of the current check.
  pid_t tid_ = 0;
  const std::vector<MapEntry>* map_ = nullptr;
};

}  // namespace utracefs::probes
