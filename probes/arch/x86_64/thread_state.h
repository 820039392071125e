#pragma once

#include <linux/audit.h>
#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "probes/arch/x86_64/registers.h"
#include "probes/base/address.h"
#include "probes/base/result.h"

namespace utracefs::probes {

struct SystemCall {
  using Arguments = std::array<std::uint64_t, 6>;
  static constexpr std::int64_t kNone = -1;
  /// As a seccomp filter sees it.
  static constexpr std::uint32_t kArchitecture = AUDIT_ARCH_X86_64;
  /// Results by which the kernel asks itself to repeat a call. Only a tracer sees them.
  static constexpr std::int64_t kRestart = -512;
  static constexpr std::int64_t kRestartAlways = -513;
  static constexpr std::int64_t kRestartUnlessHandled = -514;
  static constexpr std::int64_t kRestartFromBlock = -516;

  std::int64_t number = kNone;
  Arguments arguments{};
};

/// A copy of the general registers of a thread that is in a ptrace stop.
class ThreadState {
 public:
  /// The bytes below the stack pointer that belong to the running function.
  static constexpr std::uint64_t kRedZone = 128;
  static constexpr std::array<std::uint8_t, 2> kSystemCallCode{0x0f, 0x05};
  static constexpr std::uint64_t kSystemCallLength = kSystemCallCode.size();
  static constexpr std::uint64_t kCodeSelector = 0x33;

  static Result<ThreadState> read(pid_t tid);
  Result<void> write(pid_t tid) const;
  /// Whether the processor checks a thread's returns, given its /proc/TID/status.
  static bool has_shadow_stack(std::string_view status);

  RemoteAddress ip() const { return {registers_.rip}; }
  RemoteAddress sp() const { return {registers_.rsp}; }
  RemoteAddress thread_pointer() const { return {registers_.fs_base}; }
  bool is_64_bit() const { return registers_.cs == kCodeSelector; }
  UnwindRegisters for_unwinding() const;

  /// The call that the thread is in, or is about to return from.
  SystemCall call() const;
  std::int64_t result() const { return static_cast<std::int64_t>(registers_.rax); }
  /// Whether the kernel will repeat that call, unless a signal handler runs first.
  bool will_restart() const;

  void set_ip(RemoteAddress ip) { registers_.rip = ip.value; }
  void set_result(std::int64_t result) { registers_.rax = result; }
  void set_arguments(const SystemCall::Arguments& arguments);
  /// Makes the thread go on at `ip`, in no system call, with what `call` needs in its registers.
  void prepare_call(RemoteAddress ip, RemoteAddress sp, const SystemCall& call);
  /// The same, with the flags that compiled code expects.
  void divert(RemoteAddress ip, RemoteAddress sp, const SystemCall& call = {});

  user_regs_struct& raw() { return registers_; }
  const user_regs_struct& raw() const { return registers_; }

 private:
  user_regs_struct registers_{};
};

}  // namespace utracefs::probes
