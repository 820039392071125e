#include "probes/agent/hooks.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "probes/agent/exec.h"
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

void before_seccomp(std::uint64_t first, std::uint64_t second) {
  if (first > SECCOMP_SET_MODE_FILTER) return;
  // libseccomp tests for the call with a strict mode that has flags, and so fails.
  if (first == SECCOMP_SET_MODE_STRICT && second != 0) return;
  process.installed_filter = true;
  if (first == SECCOMP_SET_MODE_STRICT) forbid_tsc();
}

/// Memory that handlers load from directly may be about to become unreadable.
void before_mprotect(const HitFrame& frame) {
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

template <typename T>
bool read_argument(const HitFrame& frame, std::uint64_t address, T& value) {
  Thread reader;
  reader.stack = find_own_stack();
  if (process.may_call_kernel()) reader.tid = static_cast<std::int32_t>(system_call(SYS_gettid));
  return Memory(reader, frame).read(address, &value, sizeof value) == sizeof value;
}

void before_set_limit(const HitFrame& frame, std::uint64_t resource, std::uint64_t limits) {
  rlim_t limit = 0;
  if (static_cast<int>(resource) == RLIMIT_AS && limits != 0 &&
      read_argument(frame, limits, limit)) {
    fit_address_space(limit);
  }
}

CallAction before_clone(std::uint64_t flags) {
  if ((flags & CLONE_VM) == 0) {
    return (flags & CLONE_SETTLS) == 0 ? CallAction::kFollow : CallAction::kMake;
  }
  if ((flags & CLONE_VFORK) != 0) this_thread.expect_vfork();
  return CallAction::kMake;
}

CallAction before_system_call(Hook hook, HitFrame& frame) {
  const auto argument = [&frame](int number) { return frame.call_argument(number); };
  const auto path = [&](int number) { return reinterpret_cast<const char*>(argument(number)); };
  const auto list = [&](int number) { return reinterpret_cast<char* const*>(argument(number)); };
  switch (frame.call_number()) {
    case SYS_execve:
      before_exec(AT_FDCWD, path(1), list(2), list(3), 0);
      break;
    case SYS_execveat:
      before_exec(static_cast<int>(argument(1)), path(2), list(3), list(4),
                  static_cast<int>(argument(5)));
      break;
    case SYS_fork:
      return before_clone(0);
    case SYS_vfork:
      return before_clone(CLONE_VM | CLONE_VFORK);
    case SYS_clone:
      return before_clone(argument(1));
    case SYS_clone3: {
      std::uint64_t flags = 0;
      if (hook == Hook::kLibcSystemCall) {
        return before_clone(*reinterpret_cast<const std::uint64_t*>(argument(1)));
      }
      return read_argument(frame, argument(1), flags) ? before_clone(flags) : CallAction::kFollow;
    }
    case SYS_prctl:
      before_prctl(argument(1), argument(2));
      break;
    case SYS_seccomp:
      before_seccomp(argument(1), argument(2));
      break;
    case SYS_mprotect:
      if ((argument(3) & PROT_READ) == 0) before_mprotect(frame);
      break;
    case SYS_setrlimit:
      before_set_limit(frame, argument(1), argument(2));
      break;
    case SYS_prlimit64:
      if (static_cast<int>(argument(1)) == 0) before_set_limit(frame, argument(2), argument(3));
      break;
    case SYS_mlockall:
      fit_address_space(kLockedAddressSpace);
      break;
    default:
      break;
  }
  return CallAction::kMake;
}

}  // namespace

CallAction run_hook(Hook hook, HitFrame& frame) {
  // This is all that kAfterClone is for.
  if (gate.session.load() == kGateWiped) rejoin_after_fork();
  switch (hook) {
    case Hook::kLoaderState:
      on_loader_state();
      break;
    case Hook::kLoaderCall:
      // The loader runs constructors, and little else, with no place for an exception to go.
      if (frame.argument(1) == 0) on_modules_relocated();
      break;
    case Hook::kAfterVfork:
      this_thread.expect_vfork();
      break;
    case Hook::kSystemCall:
    case Hook::kLibcSystemCall:
      return before_system_call(hook, frame);
    case Hook::kAfterClone:
    case Hook::kNone:
      break;
  }
  return CallAction::kMake;
}

}  // namespace utracefs::agent
