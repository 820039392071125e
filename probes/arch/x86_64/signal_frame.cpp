#include "probes/arch/x86_64/signal_frame.h"

#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <algorithm>
#include <csignal>
#include <cstring>

namespace utracefs::probes {
namespace {

/// It has an XSAVE area, and a stack selector that is to be restored.
constexpr std::uint64_t kUsualContextFlags = 1 | 2 | 4;
constexpr std::size_t kLegacyAreaSize = 512;
constexpr std::size_t kXsaveHeaderSize = 64;

static_assert(offsetof(SignalContext, registers) == offsetof(ucontext_t, uc_mcontext));
static_assert(offsetof(SignalContext, signal_mask) == offsetof(ucontext_t, uc_sigmask));

/// The end of the last of `features` in an XSAVE area.
std::uint32_t xsave_size(std::uint64_t features) {
  std::uint32_t end = kLegacyAreaSize + kXsaveHeaderSize;
  for (unsigned feature = 2; feature < 63; ++feature) {
    if ((features >> feature & 1) == 0) continue;
    unsigned size = 0;
    unsigned offset = 0;
    unsigned unused = 0;
    __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused);
    end = std::max(end, offset + size);
  }
  return end;
}

}  // namespace

SignalContext SignalContext::resuming(const ThreadState& state, std::uint64_t signal_mask,
                                      RemoteAddress vector_state) {
  const user_regs_struct& r = state.raw();
  const bool restart = state.will_restart();
  // The kernel rejects an alternate stack of size 0, and so keeps the one that the thread has.
  return {.flags = kUsualContextFlags,
          .link = 0,
          .alternate_stack = {},
          .registers = {r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp,
                        r.rbx, r.rdx, restart ? r.orig_rax : r.rax, r.rcx, r.rsp,
                        restart ? r.rip - ThreadState::kSystemCallLength : r.rip, r.eflags,
                        r.cs | r.ss << 48},
          .vector_state = vector_state,
          .reserved = {},
          .signal_mask = signal_mask};
}

UnwindRegisters SignalContext::for_unwinding() const {
  const auto& r = registers;
  return {{r[REG_RAX], r[REG_RDX], r[REG_RCX], r[REG_RBX], r[REG_RSI], r[REG_RDI], r[REG_RBP],
           r[REG_RSP], r[REG_R8], r[REG_R9], r[REG_R10], r[REG_R11], r[REG_R12], r[REG_R13],
           r[REG_R14], r[REG_R15], r[REG_RIP]}};
}

Result<VectorState> VectorState::read(pid_t tid) {
  constexpr std::size_t kLargestXsaveArea = 32768;
  VectorState state;
  state.bytes_.resize(kLargestXsaveArea);
  for (const int register_set : {NT_X86_XSTATE, NT_FPREGSET}) {
    iovec buffer{state.bytes_.data(), state.bytes_.size()};
    if (::ptrace(PTRACE_GETREGSET, tid, register_set, &buffer) != 0) continue;
    state.register_set_ = register_set;
    state.bytes_.resize(buffer.iov_len);
    return state;
  }
  return os_error("cannot read a thread's vector registers");
}

Result<void> VectorState::write(pid_t tid) {
  iovec buffer{bytes_.data(), bytes_.size()};
  if (::ptrace(PTRACE_SETREGSET, tid, register_set_, &buffer) != 0) {
    return os_error("cannot set a thread's vector registers");
  }
  return {};
}

std::vector<std::uint8_t> VectorState::for_signal_frame() const {
  std::vector<std::uint8_t> area = bytes_;
  if (register_set_ != NT_X86_XSTATE) return area;

  // ptrace gives room for every feature of the processor, but rt_sigreturn takes no more than the
  // thread is allowed. So name only those in use; it resets the others.
  constexpr std::uint64_t kLegacyFeatures = 3;
  std::uint64_t in_use = 0;
  std::memcpy(&in_use, &area[kLegacyAreaSize], sizeof in_use);
  const std::uint32_t end_mark = FP_XSTATE_MAGIC2;
  _fpx_sw_bytes description{};
  description.magic1 = FP_XSTATE_MAGIC1;
  description.xstate_bv = in_use | kLegacyFeatures;
  description.xstate_size = xsave_size(in_use);
  description.extended_size = description.xstate_size + sizeof end_mark;

  area.resize(description.extended_size);
  std::memcpy(&area[kLegacyAreaSize - sizeof description], &description, sizeof description);
  std::memcpy(&area[description.xstate_size], &end_mark, sizeof end_mark);
  return area;
}

}  // namespace utracefs::probes
