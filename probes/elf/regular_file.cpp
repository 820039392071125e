#include "probes/elf/regular_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

namespace utracefs::probes {

UniqueFd open_if_regular(const std::string& path) {
  const UniqueFd handle(::open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status{};
  if (!handle || ::fstat(handle.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return UniqueFd(::open(fmt::format("/proc/self/fd/{}", handle.get()).c_str(),
                         O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

}  // namespace utracefs::probes
