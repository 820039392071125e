#include "probes/ptrace/inject.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "probes/abi/protocol.h"
#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/libc/runtime.h"
#include "probes/ptrace/agent_loader.h"
#include "probes/ptrace/borrowed_thread.h"
#include "probes/ptrace/cut_transfer.h"
#include "probes/ptrace/interruption.h"
#include "probes/ptrace/refusal.h"
#include "probes/ptrace/safe_moment.h"
#include "probes/ptrace/seccomp.h"
#include "probes/ptrace/thread_features.h"
#include "probes/ptrace/tracer_thread.h"
#include "probes/ptrace/transfer.h"

namespace utracefs::probes {
namespace {

constexpr std::chrono::seconds kTimeToFindMoment{10};
/// On an overloaded machine that time yields few samples, so the search goes on until it has these.
constexpr int kEnoughSamples = 5000;
constexpr std::chrono::seconds kTimeToTakeSamples{60};
/// For which a thread that is blocked in a transfer is spared, in the hope of a better one.
constexpr std::chrono::milliseconds kTimeToFindBetterThread{50};
constexpr std::chrono::seconds kTimeForErrand{15};
constexpr std::chrono::seconds kTimeForOneThreadToStop{2};

Error not_now(std::string message) { return {EBUSY, std::move(message), Cause::kTryAgain}; }

/// Keeps Ctrl-C and the like from ending this process between a stop and the hiding of it.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t signals;
    ::sigemptyset(&signals);
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGPIPE}) {
      ::sigaddset(&signals, signal);
    }
    ::pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  ~DeferredSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;

 private:
  sigset_t before_{};
};

/// Stops one thread after another, briefly, until one is where it can load the agent.
class Injection {
 public:
  Injection(pid_t pid, RemoteMemory memory, const std::string& agent_path,
            const std::string& address, const std::function<Result<void>(UniqueFd)>& deliver)
      : pid_(pid),
        memory_(std::move(memory)),
        agent_path_(agent_path),
        address_(address),
        deliver_(deliver) {}

  Result<void> run();

 private:
  std::chrono::nanoseconds elapsed() const { return std::chrono::steady_clock::now() - start_; }
  Result<void> check_undisturbed_by_stop(pid_t tid, const Sleep& sleep) const;
  Result<void> try_thread(pid_t tid);
  Result<void> check_moment(const Tracee& tracee, const Glibc& glibc);
  Result<void> use_stopped_thread(Tracee& tracee, const Glibc& glibc);

  pid_t pid_;
  RemoteMemory memory_;
  const std::string& agent_path_;
  const std::string& address_;
  const std::function<Result<void>(UniqueFd)>& deliver_;
  SafeMoment moment_{memory_};
  std::optional<Glibc> glibc_;
  int samples_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

Result<void> Injection::run() {
  for (;;) {
    Error obstacle{ESRCH, "the process has exited"};
    std::vector<pid_t> threads = list_threads(pid_);
    std::erase_if(threads, has_exited);
    if (threads.empty()) return obstacle;
    std::ranges::stable_partition(threads, [](pid_t tid) {
      const std::optional<Sleep> sleep = sleep_of(tid);
      return sleep && is_ordinary_wait(sleep->call);
    });
    for (const pid_t tid : threads) {
      const DeferredSignals deferred;
      Result<void> result = on_tracer_thread(pid_, [&] { return try_thread(tid); });
      if (result || (result.error().cause != Cause::kTryAgain && !has_exited(tid))) return result;
      obstacle = result.error();
    }
    const bool lacks_samples = samples_ > 0 && samples_ < kEnoughSamples;
    if (elapsed() > (lacks_samples ? kTimeToTakeSamples : kTimeToFindMoment)) return obstacle;
    // The threads need the processor to get anywhere else.
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

Result<void> Injection::check_undisturbed_by_stop(pid_t tid, const Sleep& sleep) const {
  if (waits_for_fuse(tid) && !reads_a_trace(tid, sleep.call)) {
    return not_now("the process is blocked on a FUSE mount, which a stop would interrupt");
  }
  if (creates_a_process(sleep.call)) return not_now("the process is waiting for a vfork child");
  if (elapsed() < kTimeToFindBetterThread && Transfer::of(tid, memory_, sleep.call)) {
    return not_now("the process is blocked in a transfer");
  }
  return {};
}

Result<void> Injection::try_thread(pid_t tid) {
  const Error stopped{EBUSY, "the process is stopped; continue it first (kill -CONT)"};
  if (status_field(read_task_file(tid, "status"), "State").starts_with('T')) return stopped;
  if (!glibc_) {
    const std::vector<MapEntry> map = read_memory_map(tid);
    const auto glibc = find_glibc(tid, map, memory_);
    UTRACEFS_TRY(glibc);
    moment_.prepare(tid, map);
    glibc_ = *glibc;
  }
  SleepTime slept;
  if (const std::optional<Sleep> sleep = sleep_of(tid)) {
    UTRACEFS_TRY(check_undisturbed_by_stop(tid, *sleep));
    if (has_relative_timeout(sleep->call)) slept = SleepClock().measure(tid);
  }

  auto tracee = Tracee::seize(tid);
  if (!tracee) {
    // A pause is over within this time; a debugger is not.
    Error refusal = tracee.error();
    if (elapsed() > std::chrono::milliseconds(300)) refusal.cause = Cause::kOther;
    return refusal;
  }
  tracee->interrupt();
  Patience patience(kTimeForOneThreadToStop);
  if (tracee->wait(patience) == Tracee::State::kGroupStopped) return stopped;
  if (!tracee->stopped()) return not_now("the process is in an uninterruptible sleep");
  hide_interruption(*tracee, memory_, slept);
  Result<void> result = check_moment(*tracee, *glibc_);
  std::optional<TransferCode> transfer;
  if (result && find_in_agent(read_memory_map(tid), memory_, TransferCode::kSymbol))
    transfer = finish_cut_transfer(*tracee, memory_);
  if (result) result = use_stopped_thread(*tracee, *glibc_);
  if (!transfer) transfer = finish_cut_transfer(*tracee, memory_);
  if (transfer) enter_transfer(*tracee, *transfer);
  return result;
}

Result<void> Injection::check_moment(const Tracee& tracee, const Glibc& glibc) {
  const pid_t tid = tracee.tid();
  const auto state = ThreadState::read(tid);
  UTRACEFS_TRY(state);
  UTRACEFS_TRY(memory_.load<std::uint8_t>(glibc.dlopen));  // Fails after an exec.
  ++samples_;
  if (!state->is_64_bit() || state->ip().value == 0 ||
      !is_known_to_glibc(pid_, tid, state->thread_pointer(), memory_)) {
    return not_now("the process runs in no thread that glibc has made");
  }
  if (tracee.state() != Tracee::State::kInterrupted ||
      is_in_restartable_sequence(tid, memory_, *state)) {
    return not_now("found no safe moment: the process keeps taking signals, or using rseq");
  }
  if (!glibc.locks.are_free(memory_)) {
    return not_now("found no safe moment: the process stays inside the loader");
  }
  return moment_.check(tid, read_memory_map(tid), *state);
}

Result<void> Injection::use_stopped_thread(Tracee& tracee, const Glibc& glibc) {
  agent::EngineAddress engine{};
  const std::uint64_t trusted_filters =
      engine.parse(address_.c_str()) ? engine.filters : count_filters_of(::getpid());
  UTRACEFS_TRY(AgentLoader::check_allowed(tracee, trusted_filters));
  BorrowedThread thread(tracee, memory_, kTimeForErrand);
  UTRACEFS_TRY(thread.borrow(trusted_filters));
  AgentLoader loader(pid_, thread, glibc);
  UTRACEFS_TRY(loader.prepare());
  Bystanders bystanders(pid_, tracee.tid(), memory_, moment_);
  const Result<RemoteAddress> loaded = loader.load(agent_path_, bystanders);
  UTRACEFS_TRY(loaded);
  return loader.start(*loaded, address_, deliver_);
}

}  // namespace

Result<void> inject_agent(pid_t pid, const std::string& agent_path, const std::string& address,
                          const std::function<Result<void>(UniqueFd)>& deliver) {
  const std::string status = read_task_file(pid, "status");
  if (status.empty()) return Error{ESRCH, "no such process"};
  if (const auto process = static_cast<pid_t>(numeric_field(status, "Tgid")); process != pid) {
    return Error{EINVAL, fmt::format("that is a thread of process {}", process)};
  }
  if (status_field(status, "Kthread") == "1") return Error{EINVAL, "that is a kernel thread"};
  for (const pid_t tid : list_threads(pid)) {
    if (has_exited(tid)) continue;
    auto memory = RemoteMemory::open(tid);
    if (memory) return Injection(pid, *std::move(memory), agent_path, address, deliver).run();
    if (!has_exited(tid)) return explain_ptrace_refusal(tid);
  }
  return Error{ESRCH, "the process has exited"};
}

}  // namespace utracefs::probes
