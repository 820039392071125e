#pragma once

#include <cerrno>

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

/// What a handler may do, going by the hooks and the engine.
namespace utracefs::agent {

/// Whether a library is running that the engine has not yet looked at. It may do anything unseen,
/// so handlers make no system call, read no TSC and load nothing directly.
inline bool is_ahead_of_hooks() {
  if (process.data == nullptr) return false;
  const std::uint32_t serial = process.data->guard.unhooked_serial.load();
  return serial != 0 && static_cast<std::int32_t>(serial - process.guard().hooked_serial) > 0;
}

/// The result, or -ENOSYS if the call is not known to be safe.
template <typename... Args>
long try_call(HandlerCall call, Args... args) {
  const CallPermit permit(call);
  return permit ? system_call(kHandlerCallNumbers[static_cast<int>(call)], args...) : -ENOSYS;
}

/// The same at a hit.
template <typename... Args>
long handler_call(HandlerCall call, Args... args) {
  return is_ahead_of_hooks() ? -ENOSYS : try_call(call, args...);
}

/// Whether a hook may make the program's system call for it. A filter may know calls by their
/// address.
inline bool may_make_programs_calls() {
  return !process.calls_are_pinned && !is_ahead_of_hooks() &&
         ((process.hazards | process.guard().hazards) & kForbidsCalls) == 0;
}

/// Makes the call that a hook stands before. Unlike a trampoline, this can be unwound through.
inline void make_call(HitFrame& frame) {
  frame.set_result(system_call(frame.call_number(), frame.call_argument(1), frame.call_argument(2),
                               frame.call_argument(3), frame.call_argument(4),
                               frame.call_argument(5), frame.call_argument(6)));
}

enum class Readable : std::uint8_t { kYes, kNo, kUnknown };

/// Asks the kernel whether the calling thread could load these bytes just now.
Readable ask_if_readable(std::uint64_t address, std::uint64_t size);

/// Takes over what the engine has found out. It lasts for good, and so passes to forked children.
void heed_engine();

/// Sets one of GuardReport's bits.
void report_shortfall(std::uint32_t shortfall);

/// Waits for other threads, with or without the kernel's help, for a second or two in all.
class Backoff {
 public:
  /// Returns false once the time is up.
  bool wait();

 private:
  std::uint32_t spent_ = 0;
};

}  // namespace utracefs::agent

#pragma GCC visibility pop
