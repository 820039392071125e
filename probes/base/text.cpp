#include "probes/base/text.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "probes/base/unique_fd.h"

namespace utracefs {

std::string printable(std::string_view text) {
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte >= 0x7f || c == '\\') {
      out += fmt::format("\\x{:02x}", byte);
    } else {
      out += c;
    }
  }
  return out;
}

Result<std::string> read_file(const std::string& path) {
  const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return os_error(path);
  return read_file(fd.get());
}

Result<std::string> read_file(int fd) {
  std::string content;
  std::array<char, 16384> block;
  for (;;) {
    const ssize_t count =
        ::pread(fd, block.data(), block.size(), static_cast<off_t>(content.size()));
    if (count == 0) return content;
    if (count > 0) {
      content.append(block.data(), count);
    } else if (errno != EINTR) {
      return os_error("read");
    }
  }
}

std::string_view status_field(std::string_view status, std::string_view name) {
  while (!status.empty()) {
    std::string_view line = status.substr(0, status.find('\n'));
    status.remove_prefix(std::min(status.size(), line.size() + 1));
    if (line.starts_with(name) && line.substr(name.size()).starts_with(':')) {
      line.remove_prefix(name.size() + 1);
      return line.substr(std::min(line.size(), line.find_first_not_of(" \t")));
    }
  }
  return {};
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace utracefs
