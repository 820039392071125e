#include "fs/define/file_finder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probes/base/unique_fd.h"

namespace utracefs::fs {
namespace {

UniqueFd open_path_for(pid_t writer, const std::string& path) {
  constexpr int kFlags = O_PATH | O_CLOEXEC;
  const bool is_absolute = path.starts_with('/');
  const std::string start = fmt::format("/proc/{}/{}", writer, is_absolute ? "root" : "cwd");
  const UniqueFd directory(::open(start.c_str(), kFlags));
  if (!directory) return is_absolute ? UniqueFd(::open(path.c_str(), kFlags)) : UniqueFd();
  if (!is_absolute) return UniqueFd(::openat(directory.get(), path.c_str(), kFlags));

  // This keeps absolute symbolic links inside the writer's root, but refuses /proc's links.
  const open_how how = {.flags = kFlags, .mode = 0, .resolve = RESOLVE_IN_ROOT};
  UniqueFd file(
      static_cast<int>(::syscall(SYS_openat2, directory.get(), path.c_str(), &how, sizeof how)));
  if (file || errno == ENOENT) return file;
  return UniqueFd(::openat(directory.get(), ("." + path).c_str(), kFlags));
}

}  // namespace

Result<probes::FileId> find_file_for(pid_t writer, const std::string& path) {
  const UniqueFd file = open_path_for(writer, path);
  struct stat status = {};
  if (!file || ::fstat(file.get(), &status) != 0) {
    return Error{errno, "Failed to find the given file"};
  }
  if (!S_ISREG(status.st_mode)) return Error{EINVAL, "Not a regular file"};
  return probes::FileId{status.st_dev, status.st_ino};
}

}  // namespace utracefs::fs
