#include "daemon/installed_files.h"

#include <unistd.h>

#include <filesystem>

#include "daemon/system/files.h"
#include "probes/base/text.h"
#include "probes/client.h"

namespace utracefs::cli {
namespace {

/// A file of the private folder. This executable is in that folder too, or else in bin/.
Result<std::string> private_file(std::string_view name, const std::string& role) {
  const auto self = canonical_path("/proc/self/exe");
  UTRACEFS_TRY(self);
  std::filesystem::path folder = std::filesystem::path(*self).parent_path();
  if (!folder.native().ends_with("/" UTRACEFS_AGENT_DIR)) {
    folder = folder.parent_path() / UTRACEFS_AGENT_DIR;
  }
  std::string path = folder / name;
  if (::access(path.c_str(), R_OK) != 0) {
    Error error = os_error("cannot read " + role + ", " + printable(path));
    error.message += "; keep bin/ and " UTRACEFS_AGENT_DIR "/ together, or install again";
    return error;
  }
  return path;
}

}  // namespace

Result<std::string> agent_path() { return private_file(probes::kAgentFileName, "the agent"); }

Result<std::string> full_program_path() { return private_file("utracefs", "the daemon's program"); }

}  // namespace utracefs::cli
