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
std::string libfuse_options(const std::string& source) {
  std::string text = "default_permissions,subtype=utracefs,fsname=";
  for (const char c : source) {
    if (c == ',' || c == '\\') text += '\\';
    text += c;
  }
  return text;
}

class FuseSession final : public Session {
 public:
  FuseSession(Loop& loop, std::unique_ptr<Directory> root, std::function<void()> on_unmounted)
      : adapter_(loop, std::move(root)), on_unmounted_(std::move(on_unmounted)) {}

  ~FuseSession() override {
    watch_.reset();
    adapter_.close();
    if (session_ != nullptr) {
      fuse_session_exit(session_);
      fuse_session_unmount(session_);
      fuse_session_destroy(session_);
    }
    std::free(buffer_.mem);
  }

  void on_node_removed() override { adapter_.sweep_soon(); }

  Result<void> connect(Loop& loop, const std::string& directory, const std::string& options) {
    fuse_args arguments = FUSE_ARGS_INIT(0, nullptr);
    for (const char* word : {"utracefs", "-o", options.c_str()}) fuse_opt_add_arg(&arguments, word);
    session_ =
        fuse_session_new(&arguments, &Adapter::operations(), sizeof(fuse_lowlevel_ops), &adapter_);
    fuse_opt_free_args(&arguments);
    if (session_ == nullptr) return Error{EINVAL, "libfuse refuses the options " + options};
    if (fuse_session_mount(session_, directory.c_str()) != 0) {
      return Error{EPERM, "cannot mount on " + directory};
    }
    adapter_.connect(session_);
    const int fd = fuse_session_fd(session_);
    if (::fcntl(fd, F_SETFL, O_NONBLOCK) != 0) return os_error("/dev/fuse");
    watch_.emplace(loop, fd, [this] { receive(); });
    return {};
  }

 private:
  void receive() {
    const int size = fuse_session_receive_buf(session_, &buffer_);
    if (size == -EAGAIN || size == -EINTR) return;
    if (size <= 0) {
      adapter_.disconnect();
      watch_.reset();
      std::exchange(on_unmounted_, nullptr)();
      return;
    }
    fuse_session_process_buf(session_, &buffer_);
  }

  Adapter adapter_;
  std::function<void()> on_unmounted_;
  fuse_session* session_ = nullptr;
  std::optional<ReadWatch> watch_;
  fuse_buf buffer_ = {};
};

}  // namespace

Result<std::unique_ptr<Session>> Session::mount(Loop& loop, std::unique_ptr<Directory> root,
                                                const std::string& directory,
                                                const std::string& source,
                                                std::function<void()> on_unmounted) {
  // libfuse unmounts by name, perhaps after the working directory has changed.
  std::error_code error;
  const std::string path = std::filesystem::canonical(directory, error);
  if (error) return os_error(directory, error.value());

  auto session = std::make_unique<FuseSession>(loop, std::move(root), std::move(on_unmounted));
  UTRACEFS_TRY(session->connect(loop, path, libfuse_options(source)));
  return std::unique_ptr<Session>(std::move(session));
}

}  // namespace utracefs::fs
