#include "fs/fuse/session.h"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "fs/fuse/adapter.h"

namespace utracefs::fs {
namespace {

/// Without `allow_other`, the kernel lets no other user's process make a request.
std::string libfuse_options(const MountOptions& options) {
  std::string text = "default_permissions,subtype=utracefs,fsname=";
  for (const char c : options.source) {
    if (c == ',' || c == '\\') text += '\\';
    text += c;
  }
  return text;
}

class FuseSession final : public Mount {
 public:
  FuseSession(Loop& loop, std::unique_ptr<Directory> root, std::function<void()> on_unmounted)
      : adapter_(loop, std::move(root)), on_unmounted_(std::move(on_unmounted)) {}

  ~FuseSession() override {
    watch_.reset();
    adapter_.close_files();
    if (connection_) {
      fuse_session_exit(connection_->get());
      fuse_session_unmount(connection_->get());
    }
    std::free(buffer_.mem);
  }

  Result<void> mount(Loop& loop, const std::string& directory, const std::string& options) {
    fuse_args arguments = FUSE_ARGS_INIT(0, nullptr);
    for (const char* word : {"utracefs", "-o", options.c_str()}) fuse_opt_add_arg(&arguments, word);
    fuse_session* session =
        fuse_session_new(&arguments, &Adapter::operations(), sizeof(fuse_lowlevel_ops), &adapter_);
    fuse_opt_free_args(&arguments);
    if (session == nullptr) return Error{EINVAL, "libfuse refuses the options " + options};
    connection_ = std::make_shared<Connection>(session);
    adapter_.connect(connection_);
    if (fuse_session_mount(session, directory.c_str()) != 0) {
      return Error{EPERM, "cannot mount on " + directory};
    }
    const int fd = fuse_session_fd(session);
    if (::fcntl(fd, F_SETFL, O_NONBLOCK) != 0) return os_error("/dev/fuse");
    watch_.emplace(loop, fd, [this] { receive(); });
    return {};
  }

 private:
  void receive() {
    fuse_session* session = connection_->get();
    const int size = fuse_session_receive_buf(session, &buffer_);
    if (size == -EAGAIN || size == -EINTR) return;
    if (size <= 0) {
      fuse_session_exit(session);
      watch_.reset();
      std::exchange(on_unmounted_, nullptr)();
      return;
    }
    fuse_session_process_buf(session, &buffer_);
    adapter_.deliver_interrupts();
  }

  Adapter adapter_;
  std::function<void()> on_unmounted_;
  std::shared_ptr<Connection> connection_;
  std::optional<ReadWatch> watch_;
  fuse_buf buffer_ = {};
};

}  // namespace

Result<std::unique_ptr<Mount>> serve_tree(Loop& loop, std::unique_ptr<Directory> root,
                                          const MountOptions& options,
                                          std::function<void()> on_unmounted) {
  // libfuse unmounts by name, perhaps after the working directory has changed.
  std::error_code error;
  const std::string directory = std::filesystem::canonical(options.directory, error);
  if (error) return os_error(options.directory, error.value());

  auto session = std::make_unique<FuseSession>(loop, std::move(root), std::move(on_unmounted));
  UTRACEFS_TRY(session->mount(loop, directory, libfuse_options(options)));
  return std::unique_ptr<Mount>(std::move(session));
}

}  // namespace utracefs::fs
