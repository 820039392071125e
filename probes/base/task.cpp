#include "probes/base/task.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/seccomp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <iterator>
#include <memory>
#include <sstream>

#include "probes/base/text.h"
#include "probes/base/unique_fd.h"

namespace utracefs::probes {
namespace {

/// As proc(5) numbers them.
enum class StatField : std::uint8_t { kName = 2, kGroup = 5, kTerminalGroup = 8, kProcessor = 39 };

/// -1 if it is absent.
int stat_field(std::string_view stat, StatField wanted) {
  std::size_t at = stat.rfind(')');
  int before = static_cast<int>(wanted) - static_cast<int>(StatField::kName);
  for (; before > 0 && at != std::string_view::npos; --before) at = stat.find(' ', at + 1);
  int value = -1;
  if (at != std::string_view::npos) std::from_chars(stat.begin() + at + 1, stat.end(), value);
  return value;
}

}  // namespace

std::vector<pid_t> list_threads(pid_t pid) {
  std::vector<pid_t> threads;
  // opendir would add a stat and a large allocation to each step of a pause.
  const UniqueFd directory(::open(task_path(pid, "task").c_str(), O_RDONLY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 16384> block;
  for (ssize_t size = 0; (size = ::getdents64(directory.get(), block.data(), block.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(&block[at]);
      at += entry->d_reclen;
      const std::string_view name = entry->d_name;
      pid_t tid = 0;
      std::from_chars(name.begin(), name.end(), tid);
      if (tid > 0) threads.push_back(tid);
    }
  }
  return threads;
}

std::vector<pid_t> list_children(pid_t pid, pid_t tid) {
  std::istringstream list(read_task_file(pid, fmt::format("task/{}/children", tid)));
  return {std::istream_iterator<pid_t>(list), {}};
}

std::vector<pid_t> list_children(pid_t pid) {
  std::vector<pid_t> children;
  for (const pid_t tid : list_threads(pid)) {
    std::ranges::copy(list_children(pid, tid), std::back_inserter(children));
  }
  return children;
}

std::string task_path(pid_t tid, std::string_view file) {
  return fmt::format("/proc/{}/{}", tid, file);
}

std::string read_task_file(pid_t tid, std::string_view file) {
  auto content = read_file(task_path(tid, file));
  return content ? *std::move(content) : std::string();
}

std::uint64_t numeric_field(std::string_view text, std::string_view name, int base) {
  const std::string_view field = status_field(text, name);
  std::uint64_t value = 0;
  std::from_chars(field.begin(), field.end(), value, base);
  return value;
}

std::uint32_t seccomp_filters(std::string_view status) {
  const auto count = static_cast<std::uint32_t>(numeric_field(status, "Seccomp_filters"));
  // Kernels before 5.9 only say whether there are any.
  return count == 0 && numeric_field(status, "Seccomp") == SECCOMP_MODE_FILTER ? 1 : count;
}

char state_letter(std::string_view stat) {
  const std::size_t name_end = stat.rfind(") ");
  return name_end != std::string_view::npos && name_end + 2 < stat.size() ? stat[name_end + 2]
                                                                          : '\0';
}

int last_processor(std::string_view stat) { return stat_field(stat, StatField::kProcessor); }

bool is_in_foreground(std::string_view stat) {
  const int group = stat_field(stat, StatField::kGroup);
  return group > 0 && group == stat_field(stat, StatField::kTerminalGroup);
}

bool has_exited(pid_t tid) {
  const std::string status = read_task_file(tid, "status");
  const std::string_view state = status_field(status, "State");
  return state.empty() || state[0] == 'Z' || state[0] == 'X';
}

std::vector<MapEntry> read_memory_map(pid_t tid) {
  return parse_memory_map(read_task_file(tid, "maps"));
}

bool is_executable_of(pid_t tid, const MapEntry& entry) {
  std::string path(PATH_MAX, '\0');
  const ssize_t length = ::readlink(task_path(tid, "exe").c_str(), path.data(), path.size());
  path.resize(std::max<ssize_t>(length, 0));
  return path == entry.path || path == entry.path + " (deleted)";
}

bool is_in_first_user_namespace() {
  constexpr std::string_view kEveryId = " 4294967295\n";
  return read_task_file(::getpid(), "uid_map").ends_with(kEveryId);
}

}  // namespace utracefs::probes
