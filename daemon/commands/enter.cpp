#include <unistd.h>

#include "daemon/commands/commands.h"
#include "daemon/kernel_view.h"
#include "daemon/mount_point.h"
#include "daemon/report.h"

namespace utracefs::cli {

int enter(const std::string& directory, const Words& program) {
  if (const auto served = engine_address(directory); !served) {
    return fail(served.error(), kSetUpFailed);
  }
  if (const auto entered = enter_kernel_view(directory); !entered) {
    return fail(entered.error(), kSetUpFailed);
  }
  if (!program.empty()) return execute(program);

  if (::isatty(STDIN_FILENO) != 0) {
    report("in this shell, /sys/kernel/tracing traces your programs; `exit` leaves it");
  }
  const std::string shell = environment("SHELL");
  return execute({shell.empty() ? "/bin/sh" : shell});
}

}  // namespace utracefs::cli
