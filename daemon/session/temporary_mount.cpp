#include "daemon/session/temporary_mount.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "daemon/mount_point.h"
#include "daemon/report.h"
#include "daemon/server.h"
#include "probes/base/text.h"

namespace utracefs::cli {

TemporaryMount::TemporaryMount(bool kernel) {
  const std::string parent = environment("TMPDIR");
  std::string path = (parent.empty() ? "/tmp" : parent) + "/utracefs.XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) {
    report(os_error("cannot make " + printable(path)).message);
    return;
  }
  directory_ = path;
  server_ = start_server({.directory = directory_, .kernel = kernel}, ServerLife::kEndsWithCaller);
}

TemporaryMount::~TemporaryMount() {
  const bool is_hidden = static_cast<bool>(hidden_root_);
  hidden_root_.reset();
  if (server_) {
    server_->signal(SIGTERM);
    if (server_->wait() != 0 && !is_hidden) (void)clear_stale_mounts(directory_);
  }
  if (!directory_.empty() && !is_hidden) ::rmdir(directory_.c_str());
}

Result<void> TemporaryMount::hide() {
  UniqueFd root(::open(directory_.c_str(), O_PATH | O_CLOEXEC));
  if (!root) return os_error(printable(directory_));
  UTRACEFS_TRY(unmount_lazily(directory_));
  ::rmdir(directory_.c_str());
  directory_ = "/proc/self/fd/" + std::to_string(root.get());
  hidden_root_ = std::move(root);
  return {};
}

}  // namespace utracefs::cli
