#pragma once

#include <string>
#include <string_view>

#include "probes/base/result.h"

namespace utracefs::cli {

bool exists(const std::string& path);
Result<void> make_directory(const std::string& path);

/// Repeats a short write. On failure, errno says why.
bool write_all(int descriptor, std::string_view text);

/// Creates the file if need be, and writes `content` in one call.
Result<void> write_file(const std::string& path, std::string_view content);

/// The absolute path without links. Unlike realpath, it works on a mount whose daemon has died.
Result<std::string> canonical_path(const std::string& path);

}  // namespace utracefs::cli
