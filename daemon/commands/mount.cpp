#include "daemon/commands/commands.h"
#include "daemon/report.h"
#include "daemon/server.h"

namespace utracefs::cli {

int mount_in_foreground(const fs::MountOptions& options) {
  return serve(options, [] {});
}

int mount_in_background(const fs::MountOptions& options) {
  return start_server(options, ServerLife::kIndependent) ? 0 : kFailed;
}

}  // namespace utracefs::cli
