#pragma once

#include <string>
#include <string_view>

#include "probes/base/result.h"

namespace utracefs {

/// `text` with control characters and backslashes escaped, so that it cannot forge a line or
/// drive a terminal.
std::string printable(std::string_view text);

/// The whole content of a file, which may be one of /proc.
Result<std::string> read_file(const std::string& path);
/// The whole content of `fd`, from offset 0.
Result<std::string> read_file(int fd);

/// The value of `name` in text of "name:<tab>value" lines, such as /proc/PID/status, or "".
std::string_view status_field(std::string_view status, std::string_view name);

/// What follows the last slash.
std::string_view base_name(std::string_view path);

}  // namespace utracefs
