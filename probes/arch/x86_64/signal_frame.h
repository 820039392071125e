#pragma once

#include <sys/ucontext.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "probes/arch/x86_64/thread_state.h"

namespace utracefs::probes {

/// What the kernel saves on the stack for a signal handler, and rt_sigreturn restores.
struct SignalContext {
  static constexpr std::uint64_t kAlignment = 16;
  /// The code and stack selectors, as a context of 64-bit code has them. The word is in every copy
  /// of the registers too, kMarkAfterIp bytes after the instruction pointer.
  static constexpr std::uint64_t kMark = ThreadState::kCodeSelector | std::uint64_t{0x2b} << 48;
  static constexpr std::uint64_t kMarkAfterIp = (REG_CSGSFS - REG_RIP) * sizeof(std::uint64_t);

  /// A context that resumes `state`, repeating its system call if the kernel would have.
  static SignalContext resuming(const ThreadState& state, std::uint64_t signal_mask,
                                RemoteAddress vector_state);
  /// The address of the context whose handler has returned with that stack pointer.
  static RemoteAddress at_return(RemoteAddress sp) { return sp; }

  RemoteAddress ip() const { return {registers[REG_RIP]}; }
  RemoteAddress sp() const { return {registers[REG_RSP]}; }
  UnwindRegisters for_unwinding() const;
  /// The thread's alternate signal stack; empty if it has none.
  Range<RemoteAddress> signal_stack() const {
    return {{alternate_stack[0]}, {alternate_stack[0] + alternate_stack[2]}};
  }

  std::uint64_t flags;
  std::uint64_t link;
  std::uint64_t alternate_stack[3];
  std::uint64_t registers[NGREG];
  RemoteAddress vector_state;
  std::uint64_t reserved[8];
  std::uint64_t signal_mask;
};

/// The x87, vector and protection-key registers of a thread that is in a ptrace stop.
class VectorState {
 public:
  static constexpr std::uint64_t kAlignment = 64;

  static Result<VectorState> read(pid_t tid);
  Result<void> write(pid_t tid);
  /// In the form that a SignalContext points to.
  std::vector<std::uint8_t> for_signal_frame() const;

 private:
  int register_set_ = 0;
  std::vector<std::uint8_t> bytes_;
};

}  // namespace utracefs::probes
