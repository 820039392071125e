#include "probes/agent/hooks.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "probes/agent/loader.h"
#include "probes/agent/memory.h"
#include "probes/agent/session.h"
#include "probes/agent/thread.h"

namespace utracefs::agent {
namespace {

/// mlockall commits all of the shared memory, so it is sized as for an address space of this size.
constexpr std::uint64_t kLockedAddressSpace = std::uint64_t{768} << 20;

/// Reading the time stamp counter would now kill the thread, so tracing ends here.
void forbid_tsc() {
  process.forbade_tsc = true;
  gate.close();
}

void before_prctl(std::uint64_t option, std::uint64_t value) {
  switch (static_cast<int>(option)) {
    case PR_SET_NAME:
      this_thread.forget_identity();
      break;
    case PR_SET_SECCOMP:
      process.installed_filter = true;
      if (value == SECCOMP_MODE_STRICT) forbid_tsc();
      break;
    case PR_SET_TSC:
      if (value == PR_TSC_SIGSEGV) forbid_tsc();
      break;
    default:
      break;
  }
}

void before_system_call(std::uint64_t number, std::uint64_t first, std::uint64_t second) {
  if (number == SYS_prctl) before_prctl(first, second);
  if (number != SYS_seccomp || first > SECCOMP_SET_MODE_FILTER) return;
  // libseccomp tests for the call with a strict mode that has flags, and so fails.
  if (first == SECCOMP_SET_MODE_STRICT && second != 0) return;
  process.installed_filter = true;
  if (first == SECCOMP_SET_MODE_STRICT) forbid_tsc();
}

/// Memory that handlers load from directly may be about to become unreadable.
void before_mprotect(const HitFrame& frame) {
  if ((frame.argument(3) & PROT_READ) != 0 || process.control == nullptr) return;
  const Span changed{frame.argument(1), frame.argument(1) + frame.argument(2)};
  const auto overlaps = [&](Span span) {
    return changed.begin < span.end && span.begin < changed.end;
  };
  bool affected = overlaps(process.control->main_stack);
  const Span stack = find_own_stack();
  affected |= stack.contains(frame.sp()) && overlaps({frame.sp(), stack.end});
  const std::uint32_t count = process.control->readable_count.load(std::memory_order_acquire);
  for (std::uint32_t i = 0; i < count; ++i) affected |= overlaps(process.control->readable[i]);
  if (affected) process.protected_memory = true;
}

/// For setrlimit, and for prlimit on the process itself.
void before_set_limit(const HitFrame& frame) {
  const std::uint64_t first = static_cast<int>(frame.argument(1)) == 0 ? 2 : 1;
  if (static_cast<int>(frame.argument(first)) != RLIMIT_AS || process.control == nullptr ||
      !process.may_call_kernel()) {
    return;
  }
  Thread reader;
  reader.stack = find_own_stack();
  reader.tid = static_cast<std::int32_t>(system_call(SYS_gettid));
  rlim_t limit = 0;
  if (Memory(reader, frame).read(frame.argument(first + 1), &limit, sizeof limit) == sizeof limit) {
    fit_address_space(limit);
  }
}

}  // namespace

void run_hook(Hook hook, const HitFrame& frame) {
  if (gate.session.load() == kGateWiped) rejoin_after_fork();
  switch (hook) {
    case Hook::kLoaderState:
      on_loader_state();
      break;
    case Hook::kLoaderCall:
      // The loader runs constructors, and little else, with no place for an exception to go.
      if (frame.argument(1) == 0) on_modules_relocated();
      break;
    case Hook::kPrctl:
      before_prctl(frame.argument(1), frame.argument(2));
      break;
    case Hook::kSyscall:
      // The hook may be at the entry, or after the arguments have moved down by one.
      before_system_call(frame.argument(1), frame.argument(2), frame.argument(3));
      before_system_call(frame.result(), frame.argument(1), frame.argument(2));
      break;
    case Hook::kMprotect:
      before_mprotect(frame);
      break;
    case Hook::kVfork:
      this_thread.expect_vfork();
      break;
    case Hook::kSetLimit:
      before_set_limit(frame);
      break;
    case Hook::kLockMemory:
      fit_address_space(kLockedAddressSpace);
      break;
    case Hook::kNone:
      break;
  }
}

}  // namespace utracefs::agent
