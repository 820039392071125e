#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>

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
  std::atomic<std::uint32_t> session;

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
  /// The word of a robust mutex that the engine holds while it lives.
  const std::atomic<std::uint32_t>* liveness;
  bool needs_fence;  ///< The engine's membarrier does not reach this process.

  /// What hooks have seen the program do. These last for good.
  std::atomic<bool> installed_filter;
  std::atomic<bool> forbade_tsc;
  std::atomic<bool> protected_memory;

  bool engine_lives() const {
    return (liveness->load(std::memory_order_relaxed) & FUTEX_TID_MASK) != 0;
  }
  /// Whether no seccomp filter of the program's own could object to an everyday system call.
  bool may_call_kernel() const {
    return (!installed_filter && control->own_filter == 0) || control->trust_seccomp != 0;
  }
  /// The same for process_vm_readv, which any filter may object to.
  bool may_read_by_kernel() const {
    return (!installed_filter && control->filtered == 0) || control->trust_seccomp != 0;
  }
};

extern constinit Gate gate;
extern constinit Process process;
extern constinit AgentInfo info;

/// Holds back the thread's signals, but for those that a fault or a filter raises, which the kernel
/// would turn into a kill. It does nothing where it may not call the kernel.
class SignalsBlocked {
 public:
  SignalsBlocked() : active_(process.may_call_kernel()) {
    std::uint64_t blocked = ~std::uint64_t{0};
    for (const int fault : {SIGSEGV, SIGBUS, SIGTRAP, SIGSYS}) blocked ^= 1UL << (fault - 1);
    if (active_) system_call(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before_, sizeof before_);
  }
  ~SignalsBlocked() {
    if (active_) system_call(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, sizeof before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  bool active_;
  std::uint64_t before_ = 0;
};

inline bool failed(long result) { return result < 0 && result > -4096; }

}  // namespace utracefs::agent

#pragma GCC visibility pop
