#include "probes/agent/clones.h"

#include <linux/sched.h>

#include "probes/agent/guests.h"
#include "probes/agent/permissions.h"
#include "probes/agent/session.h"
#include "probes/agent/watched_memory.h"
#include "probes/libc/thread_block.h"

namespace utracefs::agent {
namespace {

struct CloneRequest {
  std::uint64_t flags = 0;
  std::uint64_t stack = 0;
  std::uint64_t child_tid = 0;
  std::uint64_t thread_pointer = 0;
};

/// The child joins the engine at once, so that probes enabled before its first hit reach it.
CallAction follow_fork(const CloneRequest& request, HitFrame& frame) {
  if (!may_make_programs_calls()) return CallAction::kMake;
  if (request.stack != 0) return CallAction::kFollow;
  make_call(frame);  // signals tend to come as a fork returns
  if (frame.result() == 0 && has_thread_storage()) rejoin_after_fork();
  return CallAction::kSkip;
}

CallAction before_clone(const CloneRequest& request, HitFrame& frame) {
  const auto has = [&request](std::uint64_t flag) { return (request.flags & flag) != 0; };
  const libc::ThreadBlock block(request.thread_pointer);
  if (has(CLONE_SETTLS) && has(CLONE_THREAD) && request.child_tid == block.tid_address()) {
    watch_new_stack(block.stack());  // pthread_create
  } else if (has(CLONE_SETTLS)) {
    expect_guest(GuestStorage::kForeign);
  } else if (has(CLONE_VM) && !has(CLONE_VFORK)) {
    expect_guest(GuestStorage::kShared);
  } else if (has(CLONE_VM) && !may_have_guests()) {
    own_thread().expect_vfork();
  }
  return has(CLONE_VM) ? CallAction::kMake : follow_fork(request, frame);
}

CallAction before_clone3(Hook hook, HitFrame& frame) {
  const std::uint64_t address = frame.call_argument(1);
  const Readable readable = hook == Hook::kLibcSystemCall
                                ? Readable::kYes
                                : ask_if_readable(address, CLONE_ARGS_SIZE_VER0);
  if (readable == Readable::kUnknown) expect_guest(GuestStorage::kForeign);
  if (readable != Readable::kYes) return CallAction::kMake;
  const auto& arguments = *reinterpret_cast<const clone_args*>(address);
  return before_clone({arguments.flags, arguments.stack, arguments.child_tid, arguments.tls},
                      frame);
}

}  // namespace

CallAction before_task_call(Hook hook, HitFrame& frame) {
  switch (frame.call_number()) {
    case machine::kForkCall:
      return before_clone({}, frame);
    case machine::kVforkCall:
      return before_clone({CLONE_VM | CLONE_VFORK}, frame);
    case SYS_clone:
      return before_clone({frame.call_argument(1), frame.call_argument(2),
                           frame.call_argument(machine::kCloneChildTidArgument),
                           frame.call_argument(machine::kCloneThreadPointerArgument)},
                          frame);
    case SYS_clone3:
      return before_clone3(hook, frame);
    default:
      if (machine::sets_thread_pointer(frame.call_number(), frame.call_argument(1))) {
        expect_guest(GuestStorage::kForeign);
      }
      return CallAction::kMake;
  }
}

}  // namespace utracefs::agent
