#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/parse/tables.h"
#include "probes/base/result.h"
#include "probes/base/unique_fd.h"

namespace utracefs::cli {

/// The files of a mount, as `echo` and `cat` use them. Names are relative to the mount.
class Tracefs {
 public:
  explicit Tracefs(std::string directory) : directory_(std::move(directory)) {}

  const std::string& directory() const { return directory_; }

  Result<UniqueFd> open(const std::string& name, int flags) const;
  Result<std::string> read(const std::string& name) const;
  /// Appends a line. If that is refused, the error has the words of error_log, and `refusal` says
  /// where the fault is.
  Result<void> write(const std::string& name, std::string_view line);
  /// Writes a line, and reads the answer from the same descriptor.
  Result<std::string> query(const std::string& name, std::string_view line);

  const LoggedError& refusal() const { return refusal_; }
  /// The messages of error_log that have not been returned before, here or as an error.
  Result<std::vector<std::string>> take_notices();

 private:
  Result<void> write_line(const UniqueFd& file, const std::string& name, std::string_view line);
  Result<std::vector<LoggedError>> take_new_errors();

  std::string directory_;
  LoggedError refusal_;
  std::set<std::string> seen_errors_;
  std::vector<std::string> notices_;
};

}  // namespace utracefs::cli
