#include <cstdlib>

#include "daemon/commands/commands.h"
#include "daemon/installed_files.h"
#include "daemon/mount_point.h"
#include "daemon/program_file.h"
#include "daemon/progress.h"
#include "daemon/report.h"
#include "probes/base/text.h"
#include "probes/client.h"

namespace utracefs::cli {
namespace {

void append_to_variable(const char* name, const std::string& item) {
  const std::string list = environment(name);
  ::setenv(name, (list.empty() ? item : list + ':' + item).c_str(), 1);
}

/// Puts the agent last in LD_PRELOAD, in place of any that an outer `run` left there.
Result<void> preload(const std::string& agent) {
  if (agent.find_first_of(":;") != std::string::npos) {
    return Error{EINVAL, "the loader cannot preload " + printable(agent) +
                             "; install utracefs under a path without ':' or ';'"};
  }
  const Words others = split(environment("LD_PRELOAD"), ": ");
  ::unsetenv("LD_PRELOAD");
  for (const std::string& other : others) {
    if (base_name(other) != probes::kAgentFileName) append_to_variable("LD_PRELOAD", other);
  }
  // A space separates the items of LD_PRELOAD, but not those of LD_LIBRARY_PATH.
  if (agent.find(' ') == std::string::npos) {
    append_to_variable("LD_PRELOAD", agent);
  } else {
    append_to_variable("LD_LIBRARY_PATH", agent.substr(0, agent.rfind('/')));
    append_to_variable("LD_PRELOAD", probes::kAgentFileName);
  }
  return {};
}

Result<void> set_tracing_environment(const std::string& directory) {
  const Progress progress("waiting for the daemon");
  const auto address = engine_address(directory);
  UTRACEFS_TRY(address);
  UTRACEFS_TRY(probes::check_engine(*address));
  const auto agent = agent_path();
  UTRACEFS_TRY(agent);
  ::setenv(probes::kAddressVariable, address->c_str(), 1);
  return preload(*agent);
}

}  // namespace

int run(const std::string& directory, const Words& program) {
  if (const auto set = set_tracing_environment(directory); !set) {
    return fail(set.error(), kSetUpFailed);
  }
  const auto needs = check_traceable(program.front());
  if (!needs) return fail(needs.error(), kCannotExecute);
  return execute(program);
}

}  // namespace utracefs::cli
