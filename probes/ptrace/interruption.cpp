#include "probes/ptrace/interruption.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/libc/runtime.h"
#include "probes/ptrace/cut_transfer.h"
#include "probes/ptrace/seccomp.h"
#include "probes/ptrace/transfer.h"

namespace utracefs::probes {
namespace {

/// Calls that have had no effect when they fail with EINTR, unlike close. Those listed here fail so
/// on a socket that has a time-out.
bool can_be_repeated(const SystemCall& call) {
  static constexpr std::array kCalls{SYS_read,     SYS_readv,    SYS_write,    SYS_writev,
                                     SYS_recvfrom, SYS_recvmsg,  SYS_recvmmsg, SYS_sendto,
                                     SYS_sendmsg,  SYS_sendmmsg, SYS_accept,   SYS_accept4,
                                     SYS_connect,  SYS_sendfile, SYS_splice};
  return fails_when_stopped(call) || std::ranges::find(kCalls, call.number) != kCalls.end();
}

struct TimeoutArgument {
  enum class Form : std::uint8_t { kMilliseconds, kTimespecPointer };

  std::size_t index;
  Form form;
};

std::optional<TimeoutArgument> timeout_argument(const SystemCall& call) {
  using enum TimeoutArgument::Form;
  const auto timespec_at = [&](std::size_t index) {
    return call.arguments[index] == 0 ? std::nullopt
                                      : std::optional(TimeoutArgument{index, kTimespecPointer});
  };
  switch (call.number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      if (static_cast<int>(call.arguments[3]) <= 0) return std::nullopt;
      return TimeoutArgument{3, kMilliseconds};
    case SYS_rt_sigtimedwait:
      return timespec_at(2);
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
      return timespec_at(3);
    case SYS_io_getevents:
      return timespec_at(4);
    default:
      return std::nullopt;
  }
}

bool is_in_libc(pid_t tid, RemoteAddress address) {
  const std::vector<MapEntry> map = read_memory_map(tid);
  const MapEntry* entry = find_entry(map, address);
  return entry != nullptr && is_part_of_libc(*entry);
}

/// A sleep goes on through restart_syscall, which a sandbox's list of calls may well leave out.
bool may_be_denied_its_restart(pid_t tid, const ThreadState& state) {
  return state.will_restart() && state.result() == SystemCall::kRestartFromBlock &&
         state.call().number != SYS_restart_syscall && has_filter_of_its_own(tid);
}

/// Changes a register and the far end of the red zone. libc's wrappers use neither afterwards.
void shorten_timeout(ThreadState& state, const RemoteMemory& memory,
                     std::chrono::nanoseconds slept) {
  using namespace std::chrono;
  SystemCall call = state.call();
  const std::optional<TimeoutArgument> timeout = timeout_argument(call);
  if (!timeout) return;
  std::uint64_t& argument = call.arguments[timeout->index];
  if (timeout->form == TimeoutArgument::Form::kMilliseconds) {
    const milliseconds left = milliseconds(static_cast<int>(argument)) - floor<milliseconds>(slept);
    argument = std::max<std::int64_t>(left.count(), 0);
  } else {
    constexpr std::uint64_t kAsGoodAsForever = 1ULL << 32;
    const auto whole = memory.load<timespec>({argument});
    if (!whole || static_cast<std::uint64_t>(whole->tv_sec) > kAsGoodAsForever) return;
    const nanoseconds left =
        std::max(seconds(whole->tv_sec) + nanoseconds(whole->tv_nsec & 0x3fffffff) - slept, 0ns);
    const RemoteAddress copy = state.sp() - ThreadState::kRedZone;
    if (!memory.store(copy, timespec{floor<seconds>(left).count(), (left % 1s).count()})) return;
    argument = copy.value;
  }
  state.set_arguments(call.arguments);
}

}  // namespace

bool fails_when_stopped(const SystemCall& call) {
  static constexpr std::array kCalls{SYS_epoll_wait,      SYS_epoll_pwait,   SYS_epoll_pwait2,
                                     SYS_rt_sigtimedwait, SYS_semop,         SYS_semtimedop,
                                     SYS_io_getevents,    SYS_io_uring_enter};
  return std::ranges::find(kCalls, call.number) != kCalls.end();
}

bool creates_a_process(const SystemCall& call) {
  return call.number == SYS_vfork || call.number == SYS_fork || call.number == SYS_clone ||
         call.number == SYS_clone3;
}

std::optional<Sleep> sleep_despite_stop(pid_t tid, const RemoteMemory& memory) {
  const std::optional<Sleep> sleep = sleep_of(tid);
  // A thread that is still being woken shows its call too.
  if (!sleep || state_letter(read_task_file(tid, "stat")) == 'R') return std::nullopt;
  // In these calls such a sleep is a short one, on a lock or a page, and the stop would show.
  if (fails_when_stopped(sleep->call) || Transfer::of(tid, memory, sleep->call) ||
      transfer_code_around(sleep->ip, memory)) {
    return std::nullopt;
  }
  return sleep;
}

bool has_relative_timeout(const SystemCall& call) { return timeout_argument(call).has_value(); }

bool waits_for_fuse(pid_t tid) {
  const std::string where = read_task_file(tid, "wchan");
  return where.starts_with("request_wait_answer") || where.find("fuse_") != std::string::npos;
}

bool reads_a_trace(pid_t tid, const SystemCall& call) {
  if (call.number != SYS_read && call.number != SYS_readv && call.number != SYS_splice)
    return false;
  std::error_code error;
  const std::string descriptor = fmt::format("fd/{}", static_cast<int>(call.arguments[0]));
  const std::string file = std::filesystem::read_symlink(task_path(tid, descriptor), error);
  return base_name(file).starts_with("trace_pipe");
}

void hide_interruption(const Tracee& tracee, const RemoteMemory& memory, const SleepTime& slept) {
  // Job control gives EINTR to an untraced thread too.
  if (!tracee.stopped() || tracee.state() == Tracee::State::kGroupStopped) return;
  auto state = ThreadState::read(tracee.tid());
  if (!state || !state->is_64_bit()) return;
  const bool failed = state->result() == -EINTR && can_be_repeated(state->call());
  if (!failed && !may_be_denied_its_restart(tracee.tid(), *state)) return;
  state->set_result(SystemCall::kRestartUnlessHandled);
  if (!state->write(tracee.tid()) || slept.length.count() == 0) return;

  if (slept.ended_in_this_stop(tracee.tid()) && is_in_libc(tracee.tid(), state->ip())) {
    shorten_timeout(*state, memory, slept.length);
    static_cast<void>(state->write(tracee.tid()));  // Fails only if the thread has been killed.
  }
}

}  // namespace utracefs::probes
