#include <fmt/core.h>

#include "daemon/commands/commands.h"
#include "daemon/installed_files.h"
#include "daemon/mount_point.h"
#include "daemon/progress.h"
#include "daemon/report.h"
#include "probes/client.h"

namespace utracefs::cli {
namespace {

Result<void> attach_to(const std::string& directory, pid_t pid) {
  const Progress progress(fmt::format("attaching to {}, and analysing its code", pid));
  const auto address = engine_address(directory);
  UTRACEFS_TRY(address);
  const auto agent = agent_path();
  UTRACEFS_TRY(agent);
  return probes::attach_process(*address, pid, *agent);
}

Result<void> detach_from(const std::string& directory, pid_t pid) {
  const Progress progress(fmt::format("restoring the code of {}", pid));
  const auto address = engine_address(directory);
  UTRACEFS_TRY(address);
  return probes::detach_process(*address, pid);
}

int status_of(const Result<void>& result, std::string_view action, pid_t pid) {
  if (result) return 0;
  report(fmt::format("cannot {} {}: {}", action, pid, result.error().message));
  return kFailed;
}

}  // namespace

int attach(const std::string& directory, pid_t pid) {
  return status_of(attach_to(directory, pid), "attach to", pid);
}

int detach(const std::string& directory, pid_t pid) {
  return status_of(detach_from(directory, pid), "detach from", pid);
}

}  // namespace utracefs::cli
