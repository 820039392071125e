#include "daemon/run.h"

#include <cstdlib>

#include "daemon/installed_files.h"
#include "daemon/mount_point.h"
#include "daemon/program_file.h"
#include "daemon/progress.h"
#include "daemon/report.h"
#include "daemon/system/process.h"
#include "probes/agent/hold.h"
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

/// Returns the engine's address.
Result<std::string> reach_engine(const std::string& directory) {
  const Progress progress("waiting for the daemon");
  auto address = engine_address(directory);
  UTRACEFS_TRY(address);
  UTRACEFS_TRY(probes::check_engine(*address));
  return address;
}

Result<void> set_tracing_environment(const std::string& address) {
  const auto agent = agent_path();
  UTRACEFS_TRY(agent);
  ::setenv(probes::kAddressVariable, address.c_str(), 1);
  return preload(*agent);
}

}  // namespace

int run(const std::string& directory, const Words& program) {
  const auto address = reach_engine(directory);
  if (!address) return fail(address.error(), kSetUpFailed);
  const auto traceable = check_traceable(program.front(), directory);
  if (!traceable) return fail(traceable.error(), kCannotExecute);
  if (traceable->is_kernels) {
    agent::wait_for_release(environ);
    return execute(program);
  }
  const agent::Note& note = traceable->note;
  const Result<void> prepared = note.obstacle == agent::Obstacle::kNone
                                    ? set_tracing_environment(*address)
                                    : probes::report_untraced(*address, note);
  if (!prepared) return fail(prepared.error(), kSetUpFailed);
  return execute(program);
}

}  // namespace utracefs::cli
