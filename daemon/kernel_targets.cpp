#include "daemon/kernel_targets.h"

#include <fcntl.h>

#include <array>
#include <string_view>

#include "probes/base/unique_fd.h"

namespace utracefs::cli {
namespace {

/// Returns an errno, or 0.
int tell_kernel_targets(const std::string& directory, const std::string& line) {
  const UniqueFd file(
      ::open((directory + "/utracefs/kernel_targets").c_str(), O_WRONLY | O_CLOEXEC));
  if (!file) return EMEDIUMTYPE;
  return ::write(file.get(), line.data(), line.size()) < 0 ? errno : 0;
}

}  // namespace

Result<bool> join_by_kernel(const std::string& directory, pid_t pid, const std::string& path) {
  const int error =
      tell_kernel_targets(directory, std::to_string(pid) + (path.empty() ? "" : ' ' + path) + '\n');
  if (error == 0 || error == EMEDIUMTYPE) return error == 0;
  return os_error("the kernel's uprobes cannot take it (see error_log)", error);
}

bool leave_kernel(const std::string& directory, pid_t pid) {
  return tell_kernel_targets(directory, std::to_string(-pid)) == 0;
}

bool looks_like_go(const char* path) {
  using namespace std::string_view_literals;
  std::array<char, 4096> page{};
  const UniqueFd file(::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return file && ::read(file.get(), page.data(), page.size()) > 0 &&
         std::string_view(page.data(), page.size()).find("\4\0\0\0Go\0\0"sv) != std::string::npos;
}

}  // namespace utracefs::cli
