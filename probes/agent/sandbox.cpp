#include "probes/agent/sandbox.h"

#include <sys/prctl.h>

#include <iterator>

#include "probes/abi/seccomp_filter.h"
#include "probes/agent/permissions.h"

namespace utracefs::agent {
namespace {

/// Threads that this one starts inherit the setting, so they must ask.
void forbid_tsc(Thread* thread) {
  process.tsc_in_doubt = true;
  if (thread == nullptr) return;
  thread->tsc = Thread::Tsc::kForbidden;
  thread->may_read_tsc = false;
  thread->ready = Thread::kNotReady;
}

/// It is not known which threads a filter will cover, so it counts for all.
void forbid_calls(CallSet calls) {
  process.installed_filter = true;
  process.forbidden_calls.fetch_or(calls);
}

/// For a filter that comes to all threads at once. See CallPermit.
void wait_for_forbidden_calls() {
  Backoff backoff;
  for (std::size_t call = 0; call < std::size(gate.calls_in_flight); ++call) {
    if (call < kHandlerCalls && process.may_call(static_cast<HandlerCall>(call))) continue;
    while (gate.calls_in_flight[call].load() > 0 && backoff.wait()) {
    }
  }
}

void before_strict_mode(Thread* thread) {
  process.is_strict = true;
  forbid_calls(kEveryCall);
  forbid_tsc(thread);
}

bool looks_at_instruction_pointer(const sock_fprog& program) {
  for (std::size_t i = 0; i < program.len; ++i) {
    const sock_filter step = program.filter[i];
    if (step.code == (BPF_LD | BPF_W | BPF_ABS) &&
        step.k - offsetof(seccomp_data, instruction_pointer) < sizeof(std::uint64_t)) {
      return true;
    }
  }
  return false;
}

void before_filter(std::uint64_t address) {
  sock_fprog program{};
  Readable readable = ask_if_readable(address, sizeof program);
  if (readable == Readable::kYes) {
    program = *reinterpret_cast<const sock_fprog*>(address);
    readable = ask_if_readable(reinterpret_cast<std::uint64_t>(program.filter),
                               program.len * sizeof(sock_filter));
  }
  // The call will fail. That is how libseccomp finds out which flags the kernel knows.
  if (readable == Readable::kNo) return;

  CallSet forbidden = readable == Readable::kYes ? 0 : kEveryCall;
  for (std::size_t call = 0; call < kHandlerCalls && readable == Readable::kYes; ++call) {
    if (judge_filter(program.filter, program.len, machine::kAuditArchitecture,
                     kHandlerCallNumbers[call]) != FilterVerdict::kAllows) {
      forbidden |= only(static_cast<HandlerCall>(call));
    }
  }
  if (readable != Readable::kYes || looks_at_instruction_pointer(program)) {
    process.calls_are_pinned = true;
  }
  forbid_calls(forbidden);
  if (process.data != nullptr) process.data->guard.filters_seen.fetch_add(1);
}

}  // namespace

void before_prctl(Thread* thread, const HitFrame& frame) {
  const std::uint64_t value = frame.call_argument(2);
  switch (static_cast<int>(frame.call_argument(1))) {
    case PR_SET_NAME:
      if (thread != nullptr) thread->forget_identity();
      break;
    case PR_SET_SECCOMP:
      if (value == SECCOMP_MODE_STRICT) before_strict_mode(thread);
      if (value == SECCOMP_MODE_FILTER) before_filter(frame.call_argument(3));
      break;
    case PR_SET_TSC:
      if (static_cast<int>(value) == PR_TSC_SIGSEGV) forbid_tsc(thread);
      break;
    case PR_SET_SYSCALL_USER_DISPATCH:
      if (value == PR_SYS_DISPATCH_OFF) break;
      process.calls_are_pinned = true;
      forbid_calls(kEveryCall);
      break;
    default:
      break;
  }
}

void before_seccomp(Thread* thread, const HitFrame& frame) {
  const auto operation = static_cast<unsigned>(frame.call_argument(1));
  const auto flags = static_cast<unsigned>(frame.call_argument(2));
  // libseccomp tests for the call with a strict mode that has flags, and so fails.
  if (operation == SECCOMP_SET_MODE_STRICT && flags == 0) before_strict_mode(thread);
  if (operation != SECCOMP_SET_MODE_FILTER) return;
  before_filter(frame.call_argument(3));
  if ((flags & SECCOMP_FILTER_FLAG_TSYNC) != 0 && process.installed_filter) {
    wait_for_forbidden_calls();
  }
}

}  // namespace utracefs::agent
