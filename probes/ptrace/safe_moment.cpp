#include "probes/ptrace/safe_moment.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <string>

#include "probes/base/task.h"
#include "probes/libc/runtime.h"
#include "probes/ptrace/cut_transfer.h"
#include "probes/ptrace/frame_scan.h"
#include "probes/ptrace/interruption.h"
#include "probes/ptrace/transfer.h"

namespace utracefs::probes {
namespace {

using CodeOwner = MappedCode::Owner;

constexpr std::uint64_t kMostStackToUnwind = 1 << 20;
constexpr int kMostNestedSignals = 64;

Error stays_inside(std::string_view where) {
  return {EBUSY, "found no safe moment: the process stays inside " + std::string(where),
          Cause::kTryAgain};
}

}  // namespace

bool is_ordinary_wait(const SystemCall& call) {
  if (call.number == SYS_futex) {
    // libc's own locks wait for the value 2, and fork waits for some while it holds others.
    const auto operation = static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT_BITSET ||
           (operation == FUTEX_WAIT && static_cast<std::uint32_t>(call.arguments[2]) != 2);
  }
  static constexpr std::array kWaits{
      SYS_read,          SYS_readv,           SYS_write,           SYS_writev,
      SYS_recvfrom,      SYS_recvmsg,         SYS_recvmmsg,        SYS_sendto,
      SYS_sendmsg,       SYS_accept,          SYS_accept4,         SYS_connect,
      SYS_poll,          SYS_ppoll,           SYS_select,          SYS_pselect6,
      SYS_nanosleep,     SYS_clock_nanosleep, SYS_restart_syscall, SYS_pause,
      SYS_rt_sigsuspend, SYS_wait4,           SYS_waitid,          SYS_flock,
      SYS_fcntl,         SYS_openat,          SYS_msgrcv,          SYS_mq_timedreceive,
      SYS_sendfile,      SYS_splice};
  return fails_when_stopped(call) || std::ranges::find(kWaits, call.number) != kWaits.end();
}

void SafeMoment::prepare(pid_t tid, const std::vector<MapEntry>& map) {
  for (const MapEntry& entry : map) {
    if (entry.executable && (is_part_of_libc(entry) || is_executable_of(tid, entry))) {
      code_.at(tid, map, entry.range.begin);
    }
  }
}

Unwinder::CallStack SafeMoment::unwind(const UnwindRegisters& registers) {
  const RemoteAddress sp{registers.values[static_cast<std::size_t>(Register::kSp)]};
  const MapEntry* mapping = find_entry(*map_, sp);
  std::vector<std::uint8_t> stack(
      mapping == nullptr ? 0 : std::min(mapping->range.end - sp, kMostStackToUnwind));
  if (!memory_.read(sp, stack)) stack.clear();
  return unwinder_.unwind_all(registers, stack, [&](RemoteAddress address) {
    const MappedCode& code = code_at(address);
    return code.module ? &*code.module : nullptr;
  });
}

template <std::size_t kSize>
bool SafeMoment::has_code(RemoteAddress address,
                          const std::array<std::uint8_t, kSize>& code) const {
  const auto bytes = memory_.load<std::array<std::uint8_t, kSize>>(address);
  return bytes && *bytes == code;
}

SafeMoment::Activity SafeMoment::activity_at_signal(RemoteAddress ip) const {
  // A call that is to be made again has the instruction ahead of it.
  const bool in_call = has_code(ip, ThreadState::kSystemCallCode) ||
                       has_code(ip - ThreadState::kSystemCallLength, ThreadState::kSystemCallCode);
  return in_call ? Activity::kInCall : Activity::kRunning;
}

Result<SafeMoment::Activity> SafeMoment::check_top(Frames frames, Activity activity) {
  const RemoteAddress ip = frames.front().ip;
  const CodeOwner top = code_at(ip).owner;
  if (activity == Activity::kWaiting && transfer_code_around(ip, memory_)) return activity;
  // A probe's code hides the function that it interrupted, which may be the loader's.
  if (top == CodeOwner::kProbe) return stays_inside("a probe");
  // An allocator's own system calls are waits for its locks, or those of its helper threads.
  if (top != CodeOwner::kLibc) return Activity::kRunning;
  if (activity == Activity::kWaiting) return activity;

  const Frames in_libc(frames.begin(), std::ranges::find_if(frames, [&](const auto& frame) {
                         return code_at(frame.ip).owner != CodeOwner::kLibc;
                       }));
  if (in_libc.size() == frames.size()) return stays_inside("libc");
  const RemoteAddress entered = in_libc.back().ip;
  const auto is_lock_free = [&](const Unwinder::Frame& frame) {
    return code_at(frame.ip).lock_free_for_any_caller.contain(frame.ip);
  };
  const bool is_plain_call = activity == Activity::kInCall && in_libc.size() == 1;
  if (is_plain_call || code_at(entered).lock_free.contain(entered) ||
      std::ranges::any_of(in_libc, is_lock_free)) {
    return activity;
  }
  return stays_inside("libc");
}

bool SafeMoment::is_allocating(RemoteAddress address, Activity activity) {
  const MappedCode& code = code_at(address);
  const bool is_library = code.owner == CodeOwner::kAllocatorLibrary;
  if (!is_library && code.owner != CodeOwner::kProgramWithAllocator) return false;
  if (!code.allocator || !code.module) return is_library || activity != Activity::kWaiting;
  const ImageAddress inside{address.value - code.module->bias};
  // A sanitizer stands between the program and each of its waits.
  if (activity == Activity::kWaiting) return code.allocator->is_in_entry(inside);
  return is_library || code.allocator->may_be_at_work(inside);
}

Result<void> SafeMoment::check_frames(Frames frames, Activity activity) {
  if (frames.empty()) return stays_inside("code that has no address");
  const Result<Activity> doing = check_top(frames, activity);
  UTRACEFS_TRY(doing);
  for (const Unwinder::Frame& frame : frames) {
    // A call that never returns may be its function's last instruction.
    const RemoteAddress address = frame.ip - (&frame == frames.data() ? 0 : 1);
    const MappedCode& code = code_at(address);
    if (code.owner == CodeOwner::kLoader) return stays_inside("the loader");
    if (code.locked.contain(address) || is_allocating(address, *doing)) {
      return stays_inside(code.owner == CodeOwner::kLibc ? "libc, with one of its locks held"
                                                         : "its allocator");
    }
  }
  return {};
}

/// Where the stack cannot be unwound, a signal frame still shows by its mark.
Result<void> SafeMoment::check_hidden_signals(RemoteAddress sp) {
  const MapEntry* stack = find_entry(*map_, sp);
  if (stack == nullptr) return {};
  constexpr std::uint64_t kDeepestStack = 8 << 20;
  const auto is_unsafe = [&](RemoteAddress ip) {
    const CodeOwner owner = code_at(ip).owner;
    if (owner == CodeOwner::kLibc) return activity_at_signal(ip) == Activity::kRunning;
    return owner == CodeOwner::kLoader || owner == CodeOwner::kProbe ||
           is_allocating(ip, Activity::kRunning);
  };
  FrameScan scan(memory_, is_unsafe);
  UTRACEFS_TRY(scan.search({sp, std::min(stack->range.end, sp + kDeepestStack)}));
  if (scan.slots().empty()) return {};
  return stays_inside("a signal handler that has interrupted libc or an allocator");
}

Result<void> SafeMoment::check(pid_t tid, const std::vector<MapEntry>& map,
                               const ThreadState& state) {
  tid_ = tid;
  map_ = &map;
  const SystemCall call = state.call();
  if (creates_a_process(call)) return stays_inside("fork");
  Activity activity = call.number == SystemCall::kNone ? Activity::kRunning : Activity::kInCall;
  if (is_ordinary_wait(call) &&
      (state.will_restart() || Transfer::cut_short(tid, memory_, state))) {
    activity = Activity::kWaiting;
  }

  UnwindRegisters registers = state.for_unwinding();
  for (int signals = 0; signals < kMostNestedSignals; ++signals) {
    const auto [frames, is_whole] = unwind(registers);
    const auto handled = std::ranges::find_if(frames, [&](const Unwinder::Frame& frame) {
      return code_at(frame.ip).owner == CodeOwner::kLibc &&
             has_code(frame.ip, DetourCode::kReturnFromSignal);
    });
    UTRACEFS_TRY(check_frames({frames.begin(), handled}, activity));
    if (handled == frames.end()) {
      return is_whole ? Result<void>() : check_hidden_signals(frames.back().sp);
    }

    const auto context = memory_.load<SignalContext>(SignalContext::at_return(handled->sp));
    if (!context) break;
    // On a detour it would seem to have left that stack, and another thread's setuid would make it
    // take a signal there.
    if (context->signal_stack().contains(handled->sp) && list_threads(tid).size() > 1) break;
    registers = context->for_unwinding();
    activity = activity_at_signal(context->ip());
  }
  return stays_inside("a signal handler");
}

}  // namespace utracefs::probes
