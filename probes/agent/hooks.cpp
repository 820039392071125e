#include "probes/agent/hooks.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "probes/agent/clones.h"
#include "probes/agent/exec.h"
#include "probes/agent/guests.h"
#include "probes/agent/loader.h"
#include "probes/agent/memory_calls.h"
#include "probes/agent/permissions.h"
#include "probes/agent/sandbox.h"
#include "probes/agent/session.h"

namespace utracefs::agent {
namespace {

/// mlockall commits all of the shared memory, so it is sized as for an address space of this size.
constexpr std::uint64_t kLockedAddressSpace = std::uint64_t{768} << 20;

void fit_within(std::uint64_t limit) {
  const CallPermit permit;
  if (permit && has_thread_storage()) fit_address_space(limit);
}

void before_set_limit(std::uint64_t resource, std::uint64_t limits) {
  if (static_cast<int>(resource) == RLIMIT_AS &&
      ask_if_readable(limits, sizeof(rlimit)) == Readable::kYes) {
    fit_within(reinterpret_cast<const rlimit*>(limits)->rlim_cur);
  }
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
    case SYS_prctl:
      before_prctl(identify_thread(frame), frame);
      break;
    case SYS_seccomp:
      before_seccomp(identify_thread(frame), frame);
      break;
    case SYS_setrlimit:
      before_set_limit(argument(1), argument(2));
      break;
    case SYS_prlimit64:
      if (static_cast<int>(argument(1)) == 0) before_set_limit(argument(2), argument(3));
      break;
    case SYS_mlockall:
      fit_within(kLockedAddressSpace);
      break;
    default:
      if (const auto action = before_memory_call(frame)) return *action;
      return before_task_call(hook, frame);
  }
  return CallAction::kMake;
}

/// If the loader goes on before the engine has answered, a new library runs without its hooks.
void follow_loader() {
  const CallPermit permit;
  if (!is_target()) return on_loader_state();
  Data& data = *process.data;
  const std::uint32_t loads = data.loader.serial - data.loader.unloads;
  on_loader_state();
  if (data.loader.serial - data.loader.unloads != loads)
    data.guard.unhooked_serial = data.loader.serial.load();
  if (is_ahead_of_hooks()) gate.withdraw_quick_path();
  heed_engine();
}

}  // namespace

CallAction run_hook(Hook hook, HitFrame& frame) {
  // This is all that kAfterClone is for.
  if (gate.session.load() == kGateWiped && has_thread_storage()) rejoin_after_fork();
  heed_engine();
  switch (hook) {
    case Hook::kLoaderState:
      follow_loader();
      break;
    case Hook::kLoaderCall:
      // The loader runs constructors, and little else, with no place for an exception to go.
      if (frame.argument(1) == 0) {
        const CallPermit permit;
        on_modules_relocated();
      }
      break;
    case Hook::kAfterVfork:
      // Where there may be guests, the child passes for one.
      if (!may_have_guests()) own_thread().expect_vfork();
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
