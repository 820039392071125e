#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>

#include <bit>
#include <csignal>
#include <initializer_list>

#include "probes/abi/call.h"
#include "probes/abi/layout.h"
#include "probes/abi/protocol.h"
#include "probes/arch/agent.h"

#pragma GCC visibility push(hidden)

/// Control::active, or zeros before there is any.
extern "C" const void* utracefs_active_sites;

namespace utracefs::agent {

using machine::system_call;

inline constexpr std::uint64_t kPageSize = 4096;

/// A page that a fork wipes, so that a child never writes to its parent's rings.
struct alignas(kPageSize) Gate {
  /// Set in `epoch` while threads may take the quick path.
  static constexpr std::uint32_t kQuick = 1U << 31;

  std::atomic<std::uint32_t> session;
  /// Moves whenever each thread must look again at what it may do.
  std::atomic<std::uint32_t> epoch;
  std::atomic<std::uint32_t> last_session;  ///< In which a handler has run.
  std::atomic<bool> has_guests;
  /// By HandlerCall, and then all others. See CallPermit.
  alignas(64) std::atomic<std::int32_t> calls_in_flight[kHandlerCalls + 1];

  /// Moves after memory has been withdrawn from direct loads, and before it goes.
  alignas(64) std::atomic<std::uint64_t> load_epoch;
  /// Tags the known pages of the heap, or is 0 if there are none. A child may lack any of them.
  std::atomic<std::uint32_t> heap_generation;
  std::atomic<bool> heap_map_is_requested;  ///< And no memory has come or gone since.
  alignas(64) std::atomic<std::uint32_t> losses_in_flight;

  /// `session` and `epoch` in one load. It is negative if kQuick is set.
  std::int64_t state() const {
    static_assert(std::endian::native == std::endian::little);
    return __atomic_load_n(reinterpret_cast<const std::int64_t*>(this), __ATOMIC_ACQUIRE);
  }
  /// Call it after setting the reason.
  void withdraw_quick_path() {
    for (std::uint32_t seen = epoch; !epoch.compare_exchange_weak(seen, (seen + 1) & ~kQuick);) {
    }
  }
  bool is_open() const { return session.load(std::memory_order_acquire) > kGateClosed; }
  void close() { session.store(kGateClosed); }
};

/// The agent's state for the whole process. It is set while the gate is shut.
struct Process {
  const Control* control;
  Data* data;
  std::uint8_t* chunks;
  std::uint32_t chunk_mask;  ///< Keeps any offset inside the chunk area.
  Geometry geometry;
  PoolArea pools;
  const Liveness* liveness;
  bool needs_fence;  ///< The engine's membarrier does not reach this process.

  std::uint64_t hardware_capabilities;  ///< AT_HWCAP2.

  /// What hooks have seen the program do, and what the engine has said. These last for good.
  std::atomic<bool> installed_filter;
  std::atomic<bool> is_strict;
  std::atomic<CallSet> forbidden_calls;
  std::atomic<bool> calls_are_pinned;  ///< It may matter which instruction makes a system call.
  std::atomic<bool> tsc_in_doubt;      ///< Some thread may be forbidden the TSC.
  std::atomic<bool> has_foreign_storage;
  std::atomic<bool> has_unwatched_heap;  ///< The end of some loss could not be seen.
  std::atomic<Hazards> hazards;
  std::atomic<HeapObstacle> memory_hazard;  ///< The cause of kTakesMemory.
  std::atomic<std::uint64_t> last_lapse;    ///< Its session, and its number in that.

  /// Hooks may be armed in a process that then fails to join.
  const Guard& guard() const {
    static constinit const Guard kNothingKnown{};
    return control != nullptr ? control->guard : kNothingKnown;
  }
  bool engine_lives() const {
    return (liveness->owner.load(std::memory_order_relaxed) & FUTEX_TID_MASK) != 0;
  }
  /// Whether no seccomp filter of the program's own could object to an everyday system call.
  bool may_call_kernel() const { return allows(!installed_filter && guard().own_filter == 0); }
  /// Whether this call is known to be allowed, whatever filters there are.
  bool may_call(HandlerCall call) const {
    return allows(((forbidden_calls | guard().forbidden_calls) & only(call)) == 0);
  }

 private:
  bool allows(bool by_known_filters) const {
    const bool is_watched = ((hazards | guard().hazards) & kForbidsCalls) == 0;
    return (by_known_filters && is_watched) || (guard().trust_seccomp != 0 && !is_strict);
  }
};

extern constinit Gate gate;
extern constinit Process process;
extern constinit AgentInfo info;

/// Says whether a system call may be made. While it lasts, another thread waits before it puts a
/// filter that forbids the call on all threads: this counts itself before it looks at what is
/// forbidden, and that thread's hook forbids before it looks at the count.
class CallPermit {
 public:
  explicit CallPermit(HandlerCall call) : count_(gate.calls_in_flight[static_cast<int>(call)]) {
    take([call] { return process.may_call(call); });
  }
  /// For any everyday call.
  CallPermit() : count_(gate.calls_in_flight[kHandlerCalls]) {
    take([] { return process.may_call_kernel(); });
  }
  ~CallPermit() {
    if (granted_) count_.fetch_sub(1);
  }
  CallPermit(const CallPermit&) = delete;
  CallPermit& operator=(const CallPermit&) = delete;

  explicit operator bool() const { return granted_; }

 private:
  template <typename IsAllowed>
  void take(IsAllowed is_allowed) {
    if (!is_allowed()) return;
    count_.fetch_add(1);
    granted_ = is_allowed();
    if (!granted_) count_.fetch_sub(1);
  }

  std::atomic<std::int32_t>& count_;
  bool granted_ = false;
};

/// Holds back the thread's signals, but for those that a fault or a filter raises, which the kernel
/// would turn into a kill. It does nothing where it may not call the kernel.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    std::uint64_t blocked = ~std::uint64_t{0};
    for (const int fault : {SIGSEGV, SIGBUS, SIGTRAP, SIGSYS}) blocked ^= 1UL << (fault - 1);
    if (permit_) system_call(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before_, sizeof before_);
  }
  ~SignalsBlocked() {
    if (permit_) system_call(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, sizeof before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  const CallPermit permit_{HandlerCall::kSignalMask};
  std::uint64_t before_ = 0;
};

template <typename T>
void raise_to(std::atomic<T>& word, T value) {
  for (T seen = word.load(); seen < value && !word.compare_exchange_weak(seen, value);) {
  }
}

inline bool failed(long result) { return result < 0 && result > -4096; }

}  // namespace utracefs::agent

#pragma GCC visibility pop
