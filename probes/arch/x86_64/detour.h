#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "probes/arch/x86_64/signal_frame.h"
#include "probes/arch/x86_64/thread_state.h"

namespace utracefs::probes {

/// All that a thread needs to find its own way back from a detour. It lies on the thread's stack,
/// where it passes for a signal frame.
struct DetourFrame {
  static constexpr std::uint64_t kPrivateStackSize = 256 << 10;

  SignalContext context;
  /// A call to make on the way back, if any. Its result, plus `transferred`, replaces the result
  /// in `context`; so does its error, if nothing was transferred.
  SystemCall unfinished;
  std::uint64_t transferred = 0;
  RemoteAddress errno_address;  ///< 0 while errno is untouched.
  std::int32_t errno_value = 0;
  std::array<std::int32_t, 3> descriptors{-1, -1, -1};  ///< To close, unless negative.
  RemoteAddress private_stack;                          ///< To unmap, unless 0.
  /// A mutex to pass to `unlock`, unless 0. That does nothing if the thread does not hold it.
  RemoteAddress mutex;
  RemoteAddress unlock;
};

/// The code that a thread runs on a detour, at an address in its process.
///
/// Each errand ends with a system call, at whose exit the tracer takes over. If the tracer has
/// died, the thread runs on into the way back, which undoes everything that the frame lists.
class DetourCode {
 public:
  /// Position-independent.
  static std::span<const std::uint8_t> bytes();
  /// Sequences that every glibc holds, and that serve until bytes() has a place.
  static constexpr std::array<std::uint8_t, 3> kSystemCallAndReturn{0x0f, 0x05, 0xc3};
  static constexpr std::array<std::uint8_t, 9> kReturnFromSignal{0x48, 0xc7, 0xc0, 0x0f, 0x00,
                                                                 0x00, 0x00, 0x0f, 0x05};

  DetourCode() = default;
  DetourCode(RemoteAddress code, RemoteAddress frame) : code_(code), frame_(frame) {}

  /// Where the thread stands when an errand is done.
  RemoteAddress way_back() const;

  void go_back(ThreadState& state) const;
  void make_system_call(ThreadState& state, RemoteAddress sp, const SystemCall& call) const;
  /// `sp` is 16-byte aligned.
  void call_function(ThreadState& state, RemoteAddress sp, RemoteAddress function,
                     std::uint64_t first, std::uint64_t second) const;
  static std::uint64_t function_result(const ThreadState& state) { return state.raw().r12; }

 private:
  RemoteAddress code_;
  RemoteAddress frame_;
};

}  // namespace utracefs::probes
