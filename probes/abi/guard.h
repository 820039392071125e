#pragma once

#include <sys/syscall.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "probes/abi/heap.h"
#include "probes/abi/hook.h"

/// How the engine and an agent agree on what a handler may safely do.
namespace utracefs::agent {

/// The system calls that a handler makes. A seccomp filter is judged for each.
enum class HandlerCall : std::uint8_t {
  kReadMemory,
  kSignalMask,
  kThreadId,
  kProcessId,
  kParentId,
  kThreadSettings,
  kAlternateStack,
  kClock,
  kFutex,
  kBarrier,
};
inline constexpr int kHandlerCallNumbers[] = {
    SYS_process_vm_readv, SYS_rt_sigprocmask, SYS_gettid, SYS_getpid,    SYS_getppid, SYS_prctl,
    SYS_sigaltstack,      SYS_clock_gettime,  SYS_futex,  SYS_membarrier};
inline constexpr std::size_t kHandlerCalls = sizeof kHandlerCallNumbers / sizeof(int);

using CallSet = std::uint32_t;
inline constexpr CallSet kEveryCall = ~CallSet{0};
constexpr CallSet only(HandlerCall call) { return CallSet{1} << static_cast<int>(call); }

/// What the engine knows that no hook has seen. Zeros describe a process that has had all its hooks
/// from its start.
struct Guard {
  std::atomic<CallSet> forbidden_calls;   ///< By filters that no hook saw being installed.
  std::atomic<std::uint32_t> own_filter;  ///< It has more such filters than the engine runs under.
  std::atomic<std::uint32_t> trust_seccomp;
  std::atomic<std::uint32_t> wait_when_full;
  std::atomic<Hazards> hazards;
  /// Every module up to this Loader::serial has its hooks, or is accounted for in `hazards`.
  std::atomic<std::uint32_t> hooked_serial;
  /// Moves when code has run without its hooks, so that what the agent has learnt is in doubt.
  std::atomic<std::uint32_t> lapses;
  std::uint32_t in_own_pid_namespace;
  std::atomic<HeapObstacle> memory_hazard;  ///< The cause of kTakesMemory among the `hazards`.
};

/// The region that all targets read.
struct Liveness {
  /// The word of a robust mutex that the engine holds while it lives.
  std::atomic<std::uint32_t> owner;
  /// The time for a hit that may read no clock. It is later than every change that the engine has
  /// made so far, and earlier than every one to come.
  alignas(64) std::atomic<std::uint64_t> last_look;
};

/// The agent's side.
struct GuardReport {
  /// Bits for what the user must be told.
  static constexpr std::uint32_t kFetchForbidden = 1;
  static constexpr std::uint32_t kTimeUnknown = 2;
  static constexpr std::uint32_t kAheadOfHooks = 4;  ///< Either of those, for a library's sake.
  static constexpr std::uint32_t kTaskUnknown = 8;
  static constexpr std::uint32_t kIdUntranslated = 16;

  std::atomic<std::uint32_t> shortfalls;
  std::atomic<std::uint32_t> filters_seen;
  /// The Loader::serial of the last library that was let run before the engine had answered.
  std::atomic<std::uint32_t> unhooked_serial;
  /// Set by a thread that has waited in vain for the drain, and cleared by the drain.
  std::atomic<std::uint32_t> drain_is_away;
  HeapReport heap;
};

}  // namespace utracefs::agent
