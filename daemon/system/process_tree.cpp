#include "daemon/system/process_tree.h"

#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "probes/base/task.h"

namespace utracefs::cli {

std::vector<pid_t> descendants_of(pid_t root) {
  std::map<pid_t, std::vector<pid_t>> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const std::string name = entry.path().filename();
    pid_t pid = 0;
    std::from_chars(name.data(), name.data() + name.size(), pid);
    if (pid == 0 || pid == ::getpid()) continue;
    const std::string status = probes::read_task_file(pid, "status");
    children[static_cast<pid_t>(probes::numeric_field(status, "PPid"))].push_back(pid);
  }
  std::vector<pid_t> found = std::exchange(children[root], {});
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const pid_t child : std::exchange(children[found[next]], {})) found.push_back(child);
  }
  return found;
}

}  // namespace utracefs::cli
