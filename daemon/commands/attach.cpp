#include "daemon/commands/commands.h"
#include "daemon/report.h"

namespace utracefs::cli {
namespace {

int status_of(const Result<std::vector<Error>>& failures) {
  if (!failures) return fail(failures.error());
  for (const Error& failure : *failures) report(failure.message);
  return failures->empty() ? 0 : kFailed;
}

}  // namespace

int attach(const std::string& directory, pid_t pid, Reach reach) {
  return status_of(attach_to(directory, pid, reach));
}

int detach(const std::string& directory, pid_t pid, Reach reach) {
  return status_of(detach_from(directory, pid, reach));
}

}  // namespace utracefs::cli
