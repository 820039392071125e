#include "daemon/session/tracefs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "daemon/mount_point.h"
#include "daemon/system/files.h"
#include "probes/base/text.h"

namespace utracefs::cli {
namespace {

Error file_error(std::string_view what, int code = errno) {
  return means_daemon_died(code) ? Error{code, "the daemon has died"} : os_error(what, code);
}

/// Unlike read_file, this also reads a file that cannot seek.
Result<std::string> read_all(const UniqueFd& file, const std::string& name) {
  std::string text;
  std::array<char, 65536> block;
  for (;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), block.data(), block.size()));
    if (count < 0) return file_error("cannot read " + name);
    if (count == 0) return text;
    text.append(block.data(), count);
  }
}

}  // namespace

Result<UniqueFd> Tracefs::open(const std::string& name, int flags) const {
  UniqueFd file(::open((directory_ + '/' + name).c_str(), flags | O_CLOEXEC));
  if (!file) return file_error("cannot open " + name);
  return file;
}

Result<std::string> Tracefs::read(const std::string& name) const {
  const auto file = open(name, O_RDONLY);
  UTRACEFS_TRY(file);
  return read_all(*file, name);
}

Result<void> Tracefs::write(const std::string& name, std::string_view line) {
  const auto file = open(name, O_WRONLY | O_APPEND);
  UTRACEFS_TRY(file);
  return write_line(*file, name, line);
}

Result<std::string> Tracefs::query(const std::string& name, std::string_view line) {
  const auto file = open(name, O_RDWR);
  UTRACEFS_TRY(file);
  UTRACEFS_TRY(write_line(*file, name, line));
  return read_all(*file, name);
}

Result<void> Tracefs::write_line(const UniqueFd& file, const std::string& name,
                                 std::string_view line) {
  refusal_ = {};
  if (write_all(file.get(), std::string(line) + '\n')) return {};

  const Error error = file_error(fmt::format("{} refuses '{}'", name, printable(line)));
  auto logged = take_new_errors();
  if (!logged || logged->empty()) return error;
  refusal_ = logged->back();
  logged->pop_back();
  for (const LoggedError& earlier : *logged) notices_.push_back(earlier.message);
  return Error{error.code, refusal_.message};
}

Result<std::vector<std::string>> Tracefs::take_notices() {
  const auto logged = take_new_errors();
  UTRACEFS_TRY(logged);
  for (const LoggedError& error : *logged) notices_.push_back(error.message);
  return std::exchange(notices_, {});
}

Result<std::vector<LoggedError>> Tracefs::take_new_errors() {
  const auto log = read("error_log");
  UTRACEFS_TRY(log);
  const std::set<std::string> before = std::exchange(seen_errors_, {});
  std::vector<LoggedError> fresh;
  for (LoggedError& error : parse_error_log(*log)) {
    const std::string& key = *seen_errors_.insert(error.time + error.message).first;
    if (!before.contains(key)) fresh.push_back(std::move(error));
  }
  return fresh;
}

}  // namespace utracefs::cli
