#include "daemon/agent_path.h"

#include <unistd.h>

#include <filesystem>

#include "daemon/system/files.h"
#include "probes/base/text.h"
#include "probes/client.h"

namespace utracefs::cli {

Result<std::string> agent_path() {
  const auto self = canonical_path("/proc/self/exe");
  UTRACEFS_TRY(self);
  const auto prefix = std::filesystem::path(*self).parent_path().parent_path();
  std::string agent = prefix / UTRACEFS_AGENT_DIR / probes::kAgentFileName;
  if (::access(agent.c_str(), R_OK) != 0) {
    Error error = os_error("cannot read the agent, " + printable(agent));
    error.message += "; keep bin/ and " UTRACEFS_AGENT_DIR "/ together, or install again";
    return error;
  }
  return agent;
}

}  // namespace utracefs::cli
