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
  static constexpr std::uint64_t kHasXsave = 1;
  static constexpr std::uint64_t kHasStackSelector = 2 | 4;
  static constexpr std::uint64_t kUsualFlags = kHasXsave | kHasStackSelector;

  /// A context that resumes `state`, repeating its system call if the kernel would have.
  static SignalContext resuming(const ThreadState& state, std::uint64_t signal_mask,
                                RemoteAddress vector_state);
  /// A quick first test of the `flags` that a context starts with.
  static bool may_start_with(std::uint64_t word) { return (word | kHasXsave) == kUsualFlags; }
  /// Whether these bytes, found at `address`, have the marks of a real context.
  bool is_plausible_at(RemoteAddress address) const;

  RemoteAddress ip() const { return {registers[REG_RIP]}; }
  RemoteAddress sp() const { return {registers[REG_RSP]}; }
  void set_sp(RemoteAddress sp) { registers[REG_RSP] = sp.value; }
  /// Where the context at `address` keeps its instruction pointer.
  static RemoteAddress ip_slot(RemoteAddress address);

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
