#include "daemon/session/attachment.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "daemon/installed_files.h"
#include "daemon/kernel_targets.h"
#include "daemon/mount_point.h"
#include "daemon/parse/tables.h"
#include "daemon/program_file.h"
#include "daemon/progress.h"
#include "daemon/system/process_tree.h"
#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/client.h"

namespace utracefs::cli {
namespace {

Result<void> inject(const std::string& directory, pid_t pid) {
  const Progress progress(fmt::format("attaching to {}, and analysing its code", pid));
  const auto address = engine_address(directory);
  UTRACEFS_TRY(address);
  // Why a process cannot be read at all is better told by the agent's way.
  const Result<bool> joined = join_by_kernel(directory, pid);
  if (joined && *joined) return {};
  const bool is_for_kernel = has_no_glibc(pid);
  if (!joined && is_for_kernel) return joined.error();
  const auto agent = agent_path();
  UTRACEFS_TRY(agent);
  Result<void> attached = probes::attach_process(*address, pid, *agent);
  if (attached || !is_for_kernel) return attached;
  return Error{attached.error().code, attached.error().message + "; --kernel can trace it"};
}

Result<void> let_go(const std::string& directory, pid_t pid) {
  const Progress progress(fmt::format("restoring the code of {}", pid));
  const auto address = engine_address(directory);
  UTRACEFS_TRY(address);
  if (leave_kernel(directory, pid)) return {};
  return probes::detach_process(*address, pid);
}

/// Attaching or detaching.
struct Change {
  const char* verb;
  Result<void> (*make)(const std::string& directory, pid_t pid);
  bool ends_as_target;

  Result<void> apply(const std::string& directory, pid_t pid) const {
    const Result<void> made = make(directory, pid);
    if (made) return {};
    return Error{made.error().code,
                 fmt::format("cannot {} {}: {}", verb, pid, made.error().message)};
  }
};

std::set<pid_t> targets_of(const std::string& directory) {
  std::set<pid_t> pids;
  if (const auto text = read_file(directory + "/utracefs/targets")) {
    for_each_row(*text, ' ', 1, [&](const Columns& row) {
      if (row.back() != "detaching") pids.insert(static_cast<pid_t>(leading_number(row[0])));
    });
  }
  return pids;
}

/// Parents go first. A process may fork before its turn, so the search is repeated until it finds
/// nothing to do. What it forks afterwards takes after it.
Result<std::vector<Error>> change_tree(const Change& change, const std::string& directory,
                                       pid_t root, Reach reach) {
  const auto is_done = [&](const std::set<pid_t>& targets, pid_t pid) {
    return targets.contains(pid) == change.ends_as_target;
  };
  std::vector<Error> errors;
  if (reach == Reach::kProcess || !is_done(targets_of(directory), root)) {
    UTRACEFS_TRY(change.apply(directory, root));
    if (reach == Reach::kProcess) return errors;
  }
  // A tree that never stops starting programs that cannot be traced must not keep us for ever.
  constexpr int kMostRounds = 10;
  std::set<pid_t> tried;
  for (int round = 0; round < kMostRounds; ++round) {
    const std::size_t before = tried.size();
    const std::vector<pid_t> descendants = descendants_of(root);
    const std::set<pid_t> targets = targets_of(directory);
    for (const pid_t pid : descendants) {
      if (is_done(targets, pid) || !tried.insert(pid).second) continue;
      const Result<void> changed = change.apply(directory, pid);
      if (changed || probes::has_exited(pid) || is_done(targets_of(directory), pid)) continue;
      errors.push_back(changed.error());
    }
    if (tried.size() == before) break;
  }
  return errors;
}

}  // namespace

Result<std::vector<Error>> attach_to(const std::string& directory, pid_t pid, Reach reach) {
  return change_tree({"attach to", inject, true}, directory, pid, reach);
}

Result<std::vector<Error>> detach_from(const std::string& directory, pid_t pid, Reach reach) {
  const std::set<pid_t> before = targets_of(directory);
  auto errors = change_tree({"detach from", let_go, false}, directory, pid, reach);
  if (reach == Reach::kProcess || !errors || !errors->empty()) return errors;
  const std::set<pid_t> after = targets_of(directory);
  if (!std::ranges::includes(after, before)) return errors;
  UTRACEFS_TRY(engine_address(directory));
  return Error{ESRCH, fmt::format("neither {} nor any of its descendants is traced", pid)};
}

}  // namespace utracefs::cli
