#include "probes/ptrace/tracee.h"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <optional>
#include <thread>

#include "probes/base/task.h"
#include "probes/ptrace/refusal.h"

namespace utracefs::probes {
namespace {

constexpr int kLookAtOwnTracees = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD;

/// The thread's stop or exit, if it has one to report. It still has it afterwards. For one that is
/// not our tracee, an exit without a pid.
std::optional<siginfo_t> peek_at_tracee(pid_t tid) {
  siginfo_t info{};
  if (::waitid(P_PID, tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0) {
    info.si_code = CLD_EXITED;
    return info;
  }
  return info.si_pid == 0 ? std::nullopt : std::optional(info);
}

bool reports_exit(const siginfo_t& info) {
  return info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED;
}

}  // namespace

bool Patience::wait() {
  using std::chrono::microseconds;
  const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start_;
  if (waited > limit_) return false;
  // Sleep, never yield: a yield gives a busy thread on this processor a whole time slice.
  std::this_thread::sleep_for(
      std::clamp<std::chrono::nanoseconds>(waited / 32, microseconds(1), microseconds(1000)));
  return true;
}

Result<Tracee> Tracee::seize(pid_t tid) {
  // With this option, a system-call stop that its tracer's death ends raises no SIGTRAP.
  if (::ptrace(PTRACE_SEIZE, tid, nullptr, PTRACE_O_TRACESYSGOOD) == 0) return Tracee(tid);
  Error refusal = explain_ptrace_refusal(tid);
  // Another tracer may have left between the refusal and the look at its cause.
  if (refusal.code == EPERM && ::ptrace(PTRACE_SEIZE, tid, nullptr, PTRACE_O_TRACESYSGOOD) == 0) {
    return Tracee(tid);
  }
  return refusal;
}

Tracee::Tracee(Tracee&& other) noexcept
    : tid_(other.tid_), state_(std::exchange(other.state_, State::kGone)), signal_(other.signal_) {}

void Tracee::interrupt() const { ::ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr); }

Tracee::State Tracee::poll() {
  if (state_ != State::kRunning) return state_;
  const std::optional<siginfo_t> info = peek_at_tracee(tid_);
  if (!info) return state_;
  const int status = info->si_status;
  if (reports_exit(*info)) {
    state_ = State::kGone;
  } else if (status >> 8 == PTRACE_EVENT_STOP) {
    state_ = (status & 0xff) == SIGTRAP ? State::kInterrupted : State::kGroupStopped;
  } else if (status >> 8 == PTRACE_EVENT_CLONE) {
    state_ = State::kCloned;
  } else if (status == (SIGTRAP | 0x80)) {
    state_ = State::kAtSystemCall;
  } else {
    state_ = State::kSignalled;
    signal_ = status;
  }
  return state_;
}

Tracee::State Tracee::wait(Patience& patience) {
  while (poll() == State::kRunning && patience.wait()) {
  }
  return state_;
}

void Tracee::resume() {
  ::ptrace(PTRACE_SYSCALL, tid_, nullptr, static_cast<long>(std::exchange(signal_, 0)));
  state_ = State::kRunning;
}

void Tracee::run_watched() {
  ::ptrace(PTRACE_SETOPTIONS, tid_, nullptr, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE);
  ::ptrace(PTRACE_CONT, tid_, nullptr, static_cast<long>(std::exchange(signal_, 0)));
  state_ = State::kRunning;
}

std::optional<Tracee> Tracee::take_clone() const {
  unsigned long clone = 0;
  if (state_ != State::kCloned || ::ptrace(PTRACE_GETEVENTMSG, tid_, nullptr, &clone) != 0) {
    return std::nullopt;
  }
  return Tracee(static_cast<pid_t>(clone));
}

bool Tracee::any_has_news() {
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, kLookAtOwnTracees) != 0 || info.si_pid != 0;
}

bool Tracee::any_is_left() {
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, kLookAtOwnTracees) == 0 || errno != ECHILD;
}

void Tracee::reap_threads_of(pid_t pid) {
  for (const pid_t tid : list_threads(pid)) {
    if (tid == pid) continue;
    // Only one that has surely exited: even this wait would take a tracee's stop away.
    if (auto info = peek_at_tracee(tid); info && info->si_pid == tid && reports_exit(*info)) {
      ::waitid(P_PID, tid, &*info, WEXITED | WNOHANG | __WALL);
    }
  }
}

void Tracee::detach() {
  if (!stopped()) return;
  if (state_ == State::kAtSystemCall) {
    ::ptrace(PTRACE_CONT, tid_, nullptr, nullptr);
    state_ = State::kRunning;
    return;
  }
  ::ptrace(PTRACE_DETACH, tid_, nullptr, static_cast<long>(std::exchange(signal_, 0)));
  state_ = State::kGone;
}

Result<std::uint64_t> Tracee::signal_mask() const {
  std::uint64_t mask = 0;
  if (::ptrace(PTRACE_GETSIGMASK, tid_, sizeof mask, &mask) != 0) {
    return os_error("cannot read a thread's signal mask");
  }
  return mask;
}

Result<void> Tracee::set_signal_mask(std::uint64_t mask) const {
  if (::ptrace(PTRACE_SETSIGMASK, tid_, sizeof mask, &mask) != 0) {
    return os_error("cannot set a thread's signal mask");
  }
  return {};
}

bool Tracee::handler_is_due(std::uint64_t mask) const {
  const std::string status = read_task_file(tid_, "status");
  std::uint64_t pending = numeric_field(status, "SigPnd", 16) | numeric_field(status, "ShdPnd", 16);
  if (signal_ != 0) pending |= signal_bit(signal_);
  return (pending & numeric_field(status, "SigCgt", 16) & ~mask) != 0;
}

bool Tracee::will_handle_signal() const {
  return signal_ != 0 && handler_is_due(~signal_bit(signal_));
}

Result<void> Tracee::poke(RemoteAddress address, std::span<const std::uint8_t> bytes) const {
  constexpr std::uint64_t kPage = 4096;
  while (!bytes.empty()) {
    long word = 0;
    // The next page may not be there.
    const std::uint64_t in_page = address.value % kPage;
    const std::size_t before = in_page - std::min(in_page, kPage - sizeof word);
    const std::size_t size = std::min(bytes.size(), sizeof word - before);
    const std::uint64_t start = address.value - before;
    errno = 0;
    if (size != sizeof word) word = ::ptrace(PTRACE_PEEKTEXT, tid_, start, nullptr);
    std::memcpy(reinterpret_cast<std::uint8_t*>(&word) + before, bytes.data(), size);
    if (errno != 0 || ::ptrace(PTRACE_POKETEXT, tid_, start, word) != 0) {
      const int code = errno;
      return os_error(fmt::format("cannot write the process's code at {:#x}", address.value), code);
    }
    address = address + size;
    bytes = bytes.subspan(size);
  }
  return {};
}

}  // namespace utracefs::probes
