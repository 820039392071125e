#include "probes/arch/x86_64/thread_state.h"

#include <sys/ptrace.h>

#include "probes/base/text.h"

namespace utracefs::probes {

Result<ThreadState> ThreadState::read(pid_t tid) {
  ThreadState state;
  if (::ptrace(PTRACE_GETREGS, tid, nullptr, &state.registers_) != 0) {
    return os_error("cannot read a thread's registers");
  }
  return state;
}

Result<void> ThreadState::write(pid_t tid) const {
  if (::ptrace(PTRACE_SETREGS, tid, nullptr, &registers_) != 0) {
    return os_error("cannot set a thread's registers");
  }
  return {};
}

bool ThreadState::has_shadow_stack(std::string_view status) {
  return status_field(status, "x86_Thread_features").starts_with("shstk");
}

UnwindRegisters ThreadState::for_unwinding() const {
  const user_regs_struct& r = registers_;
  return {{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12,
           r.r13, r.r14, r.r15, r.rip}};
}

SystemCall ThreadState::call() const {
  const user_regs_struct& r = registers_;
  return {static_cast<std::int64_t>(r.orig_rax), {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}};
}

bool ThreadState::will_restart() const {
  return call().number >= 0 &&
         (result() == SystemCall::kRestart || result() == SystemCall::kRestartAlways ||
          result() == SystemCall::kRestartUnlessHandled ||
          result() == SystemCall::kRestartFromBlock);
}

void ThreadState::set_arguments(const SystemCall::Arguments& arguments) {
  registers_.rdi = arguments[0];
  registers_.rsi = arguments[1];
  registers_.rdx = arguments[2];
  registers_.r10 = arguments[3];
  registers_.r8 = arguments[4];
  registers_.r9 = arguments[5];
}

void ThreadState::divert(RemoteAddress ip, RemoteAddress sp, const SystemCall& call) {
  // Compiled code expects the direction and alignment-check flags to be clear.
  constexpr std::uint64_t kUnexpectedFlags = 0x400 | 0x40000;
  registers_.eflags &= ~kUnexpectedFlags;
  prepare_call(ip, sp, call);
}

void ThreadState::prepare_call(RemoteAddress ip, RemoteAddress sp, const SystemCall& call) {
  registers_.rip = ip.value;
  registers_.rsp = sp.value;
  registers_.orig_rax = SystemCall::kNone;
  registers_.rax = call.number;
  set_arguments(call.arguments);
}

}  // namespace utracefs::probes
