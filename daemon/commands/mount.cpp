#include "daemon/commands/commands.h"
#include "daemon/report.h"
#include "daemon/server.h"

namespace utracefs::cli {

int mount_in_foreground(const std::string& directory) {
  return serve(options_for(directory), [] {});
}

int mount_in_background(const std::string& directory, const std::string& source) {
  fs::MountOptions options = options_for(directory);
  options.source = source;
  return start_server(options, ServerLife::kIndependent) ? 0 : kFailed;
}

}  // namespace utracefs::cli
