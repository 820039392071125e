#include "probes/engine/targets/guard_survey.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>

#include "probes/arch/thread.h"
#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/ptrace/seccomp.h"

namespace utracefs::probes {
namespace {

/// Whether an anonymous executable mapping holds only what utracefs has put there.
bool is_our_code(const Process& process, const agent::AgentInfo& info, Range<RemoteAddress> range) {
  constexpr std::uint64_t kDetourPage = 4096;
  const std::span arenas(info.arenas, info.arena_count);
  const std::span<const std::uint8_t> detour = DetourCode::bytes();
  std::vector<std::uint8_t> bytes(detour.size());
  for (RemoteAddress at = range.begin; at < range.end;) {
    const auto arena = std::ranges::find(arenas, at.value, &agent::AgentInfo::Arena::address);
    if (arena != arenas.end() && arena->size >= kDetourPage && arena->size <= info.kArenaSize) {
      at = at + arena->size;
    } else if (process.memory().read(at, bytes) && std::ranges::equal(bytes, detour)) {
      at = at + kDetourPage;
    } else {
      return false;
    }
  }
  return true;
}

/// What lets it take memory away unseen.
agent::HeapObstacle find_memory_hazard(const Process& process) {
  using enum agent::HeapObstacle;
  const auto smaps = read_file(process.directory() + "/smaps");
  const auto info = process.read_agent_info();
  if (!smaps || !info) return kUnwatchedCall;
  for (const MapEntry& entry : parse_memory_map(*smaps)) {
    if (entry.path == "anon_inode:[io_uring]") return kIoUring;
    if (!entry.executable) continue;
    if (entry.writable || entry.shared) return kGeneratedCode;
    if (entry.path.empty() && !is_our_code(process, *info, entry.range)) return kGeneratedCode;
  }
  for (std::string_view rest = *smaps; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (line.starts_with("ProtectionKey:") && !line.ends_with(" 0")) return kProtectionKeys;
    if (!line.starts_with("VmFlags:")) continue;
    for (const std::string_view userfault : {" um", " uw", " ui"}) {
      if (line.find(userfault) != std::string_view::npos) return kUserfaultfd;
    }
  }
  return kNone;
}

/// glibc gives each of its threads a list of robust mutexes. The kernel's own workers have none.
bool is_bare_thread(pid_t tid) {
  void* list = nullptr;
  std::size_t size = 0;
  return syscall(SYS_get_robust_list, tid, &list, &size) == 0 && list == nullptr &&
         !has_exited(tid) && !read_task_file(tid, "comm").starts_with("iou-");
}

/// Whether a task that libc does not know of runs in the process's memory.
bool has_guest_tasks(pid_t pid, const std::vector<pid_t>& threads) {
  const auto is_guest = [&](pid_t task) {
    if (std::ranges::find(threads, task) != threads.end()) return is_bare_thread(task);
    return syscall(SYS_kcmp, threads.back(), task, KCMP_VM, 0, 0) == 0;
  };
  std::vector<pid_t> suspects = list_children(pid);
  suspects.insert(suspects.end(), threads.begin(), threads.end());
  // A thread that is only just starting, and a vfork child, look the same for a moment.
  for (int look = 0; look < 10; ++look) {
    std::erase_if(suspects, std::not_fn(is_guest));
    if (suspects.empty()) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

std::optional<agent::CallSet> read_forbidden_calls(const Process& process) {
  std::vector<NamedCall> calls;
  for (const int number : agent::kHandlerCallNumbers) calls.push_back({number, ""});
  const auto verdicts = judge_filters_of(process.pid(), process.memory(), calls);
  if (!verdicts) return std::nullopt;
  agent::CallSet forbidden = 0;
  for (std::size_t call = 0; call < calls.size(); ++call) {
    if ((*verdicts)[call] == agent::FilterVerdict::kAllows) continue;
    forbidden |= agent::only(static_cast<agent::HandlerCall>(call));
  }
  return forbidden;
}

/// `pid` and its ancestors, for as long as they have `count` filters.
std::vector<pid_t> lineage_with_filters(pid_t pid, std::uint32_t count) {
  constexpr std::size_t kMostGenerations = 64;
  std::vector<pid_t> lineage;
  while (pid > 0 && lineage.size() < kMostGenerations) {
    const std::string status = read_task_file(pid, "status");
    if (seccomp_filters(status) != count) break;
    lineage.push_back(pid);
    pid = static_cast<pid_t>(numeric_field(status, "PPid"));
  }
  return lineage;
}

}  // namespace

GuardSurvey survey_process(const Process& process) {
  GuardSurvey survey;
  const std::vector<pid_t> threads = list_threads(process.pid());
  if (threads.empty()) return survey;
  survey.memory_hazard = find_memory_hazard(process);
  if (has_guest_tasks(process.pid(), threads)) survey.hazards |= agent::kSharesState;
  for (const pid_t tid : threads) {
    survey.filters = std::max(survey.filters, seccomp_filters(read_task_file(tid, "status")));
  }
  if (survey.filters != 0) survey.forbidden_calls = read_forbidden_calls(process);
  return survey;
}

const EngineFilters& EngineFilters::get() {
  static const EngineFilters filters;
  return filters;
}

EngineFilters::EngineFilters()
    : count_(seccomp_filters(read_task_file(gettid(), "status"))),
      allow_reading_(own_filters_allow_reading_memory()),
      cover_namespace_(count_ != 0 && seccomp_filters(read_task_file(1, "status")) == count_) {
  if (count_ != 0) bearers_ = lineage_with_filters(getpid(), count_);
}

bool EngineFilters::let_read_memory(pid_t pid, std::uint32_t filters) const {
  if (filters != count_ || !allow_reading_) return false;
  if (cover_namespace_) return true;
  const std::vector<pid_t> lineage = lineage_with_filters(pid, count_);
  return std::ranges::find_first_of(lineage, bearers_) != lineage.end();
}

}  // namespace utracefs::probes
