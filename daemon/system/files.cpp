#include "daemon/system/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "probes/base/text.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

Result<void> make_directory(const std::string& path) {
  if (::mkdir(path.c_str(), 0755) != 0) return os_error(path);
  return {};
}

bool write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(descriptor, text.data(), text.size());
    if (count <= 0) return false;
    text.remove_prefix(count);
  }
  return true;
}

Result<void> write_file(const std::string& path, std::string_view content) {
  const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  if (!file || ::write(file.get(), content.data(), content.size()) != std::ssize(content)) {
    return os_error(path);
  }
  return {};
}

Result<std::string> canonical_path(const std::string& path) {
  const UniqueFd place(::open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!place) return os_error(printable(path));
  std::error_code error;
  std::string resolved =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(place.get()), error);
  if (error) return os_error("/proc must be mounted", error.value());
  return resolved;
}

}  // namespace utracefs::cli
