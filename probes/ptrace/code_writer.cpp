#include "probes/ptrace/code_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string_view>

#include "probes/base/task.h"
#include "probes/ptrace/interruption.h"
#include "probes/ptrace/tracer_thread.h"

namespace utracefs::probes {
namespace {

std::optional<CodeAccess> access_in_environment() {
  const char* const text = ::secure_getenv("UTRACEFS_FORCE_OVERRIDE");
  const std::string_view setting = text != nullptr ? text : "";
  if (setting == "ptrace") return CodeAccess::kTracer;
  return setting == "never" ? std::optional(CodeAccess::kPoke) : std::nullopt;
}

/// Whether a write there shows what the kernel allows of code in general.
bool is_private_code(pid_t pid, RemoteAddress address) {
  for (const pid_t tid : list_threads(pid)) {
    const std::vector<MapEntry> map = read_memory_map(tid);
    if (map.empty()) continue;
    const MapEntry* entry = find_entry(map, address);
    return entry != nullptr && !entry->writable && !entry->shared;
  }
  return false;
}

/// How little a stop disturbs the thread, and how surely it stops; the less the better.
enum class Fitness : std::uint8_t { kWaits, kRuns, kCannotStop };

Fitness fitness_of(pid_t tid) {
  const char state = state_letter(read_task_file(tid, "stat"));
  if (state == 'R') return Fitness::kRuns;
  const std::optional<Sleep> sleep = sleep_of(tid);
  const bool is_stuck =
      state == 'D' || (sleep && waits_for_fuse(tid) && !reads_a_trace(tid, sleep->call));
  return is_stuck ? Fitness::kCannotStop : Fitness::kWaits;
}

Result<CodeWriter> hold_for_writing(HeldThreads& held, pid_t tid, bool may_stop,
                                    const RemoteMemory& memory, CodeAccess access) {
  Result<HeldThreads::Thread*> thread =
      Error{EBUSY, "its threads are running, and utracefs/allow_pause is 0", Cause::kTryAgain};
  // A traced thread that runs on is woken by the signals that it ignores, so a stop is quieter.
  if (may_stop) thread = held.stop(tid);
  if (!thread && access == CodeAccess::kTracer) thread = held.seize(tid);
  UTRACEFS_TRY(thread);
  // A reader of a trace stops once the daemon has answered it.
  if (access == CodeAccess::kPoke) held.await_stop(**thread);
  return CodeWriter::through(**thread, memory, access);
}

}  // namespace

Error explain_code_access(CodeAccess access, Error obstacle) {
  if (obstacle.code == ESRCH || access == CodeAccess::kOpen) return obstacle;
  obstacle.message =
      fmt::format("writing code on this kernel takes {} (proc_mem.force_override); {}",
                  access == CodeAccess::kPoke ? "a stopped thread" : "ptrace", obstacle.message);
  return obstacle;
}

Result<CodeAccess> find_code_access(pid_t pid, const RemoteMemory& memory, RemoteAddress code) {
  static std::atomic<std::optional<CodeAccess>> known = access_in_environment();
  if (const std::optional<CodeAccess> access = known.load()) return *access;

  const auto byte = memory.load<std::uint8_t>(code);
  UTRACEFS_TRY(byte);
  Result<void> written = memory.store(code, *byte);
  CodeAccess access = CodeAccess::kOpen;
  if (!written && written.error().code == EIO) {
    access = CodeAccess::kTracer;
    UTRACEFS_TRY(with_code_writer(pid, memory, access, RunningThreads::kMustRun,
                                  [&](const CodeWriter& writer) {
                                    written = writer.write(code, {&*byte, 1});
                                    return Result<void>();
                                  }));
  }
  if (!written && written.error().code != EIO) return written.error();
  if (!written) access = CodeAccess::kPoke;
  if (is_private_code(pid, code)) known = access;
  return access;
}

Result<CodeWriter> CodeWriter::through(const HeldThreads::Thread& thread,
                                       const RemoteMemory& memory, CodeAccess access) {
  const pid_t tid = thread.tracee.tid();
  CodeWriter writer(memory);
  if (thread.tracee.state() == Tracee::State::kGone) return busy_thread(tid, "has exited");
  if (access == CodeAccess::kPoke) {
    if (!thread.tracee.stopped()) return busy_thread(tid, "sleeps where it cannot be stopped");
    writer.poked_ = &thread.tracee;
  } else if (access == CodeAccess::kTracer) {
    // The kernel asks who traces the very thread whose file it is.
    auto traced = RemoteMemory::open(tid);
    if (!traced) return has_exited(tid) ? busy_thread(tid, "has exited") : traced.error();
    writer.traced_ = *std::move(traced);
  }
  UTRACEFS_TRY(memory.check_alive());
  return writer;
}

Result<void> CodeWriter::write(RemoteAddress address, std::span<const std::uint8_t> bytes) const {
  if (poked_ != nullptr) return poked_->poke(address, bytes);
  return (traced_ ? *traced_ : *memory_).write(address, bytes);
}

Result<void> with_code_writer(pid_t pid, const RemoteMemory& memory, CodeAccess access,
                              RunningThreads running,
                              const std::function<Result<void>(const CodeWriter&)>& work) {
  if (access == CodeAccess::kOpen) return work(CodeWriter(memory));
  std::vector<std::pair<Fitness, pid_t>> threads;
  for (const pid_t tid : list_threads(pid)) {
    if (!has_exited(tid)) threads.emplace_back(fitness_of(tid), tid);
    if (!threads.empty() && threads.back().first == Fitness::kWaits) break;
  }
  std::ranges::stable_sort(threads, {}, &std::pair<Fitness, pid_t>::first);
  return on_tracer_thread(pid, [&]() -> Result<void> {
    Error obstacle = busy_thread(pid, "and its fellows keep exiting");
    for (const auto& [fitness, tid] : threads) {
      HeldThreads held(pid, memory);
      const bool may_stop = fitness != Fitness::kRuns || running == RunningThreads::kMayStop;
      const Result<CodeWriter> writer = hold_for_writing(held, tid, may_stop, memory, access);
      if (writer) return work(*writer);
      if (writer.error().code != ESRCH) obstacle = writer.error();
      if (obstacle.cause != Cause::kTryAgain) break;
    }
    UTRACEFS_TRY(memory.check_alive());
    return explain_code_access(access, obstacle);
  });
}

}  // namespace utracefs::probes
