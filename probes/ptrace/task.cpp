#include "probes/ptrace/task.h"

#include <dirent.h>
#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <ctime>
#include <memory>

#include "probes/base/text.h"

namespace utracefs::probes {
namespace {

/// The value of `name` in /proc/TID/sched, whose names are padded, or 0.
double scheduler_field(std::string_view text, std::string_view name) {
  const std::size_t line = text.find(fmt::format("\n{} ", name));
  const std::size_t digits = text.find_first_of("0123456789", line);
  double value = 0;
  if (digits != std::string_view::npos) std::from_chars(&text[digits], text.end(), value);
  return value;
}

std::chrono::nanoseconds last_ran(std::string_view sched) {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(
      std::chrono::duration<double, std::milli>(scheduler_field(sched, "se.exec_start")));
}

std::uint64_t voluntary_switches(std::string_view sched) {
  return static_cast<std::uint64_t>(scheduler_field(sched, "nr_voluntary_switches"));
}

/// Field 39 of /proc/TID/stat, or -1.
int last_processor(pid_t tid) {
  const std::string stat = read_task_file(tid, "stat");
  std::size_t at = stat.rfind(')');
  for (int field = 2; field < 39 && at != std::string::npos; ++field) at = stat.find(' ', at + 1);
  int cpu = -1;
  if (at != std::string::npos) std::from_chars(&stat[at + 1], stat.data() + stat.size(), cpu);
  return cpu;
}

}  // namespace

std::vector<pid_t> list_threads(pid_t pid) {
  std::vector<pid_t> threads;
  const auto close = [](DIR* directory) { ::closedir(directory); };
  const std::unique_ptr<DIR, decltype(close)> directory(::opendir(task_path(pid, "task").c_str()));
  if (!directory) return threads;
  while (const dirent* entry = ::readdir(directory.get())) {
    const std::string_view name = entry->d_name;
    pid_t tid = 0;
    std::from_chars(name.begin(), name.end(), tid);
    if (tid > 0) threads.push_back(tid);
  }
  return threads;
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

bool has_exited(pid_t tid) {
  const std::string status = read_task_file(tid, "status");
  const std::string_view state = status_field(status, "State");
  return state.empty() || state[0] == 'Z' || state[0] == 'X';
}

std::vector<MapEntry> read_memory_map(pid_t tid) {
  return parse_memory_map(read_task_file(tid, "maps"));
}

bool is_libc(const MapEntry* entry) {
  if (entry == nullptr) return false;
  const std::string_view name = base_name(entry->path);
  return name.starts_with("libc.so.6") || name.starts_with("libc-2.");
}

bool is_loader(const MapEntry* entry) {
  const std::string_view name = base_name(entry->path);
  return name.starts_with("ld-linux") || name.starts_with("ld-2.");
}

bool is_agent(const MapEntry* entry) {
  return base_name(entry->path).find("utracefs-agent") != std::string_view::npos;
}

bool is_executable_of(pid_t tid, const MapEntry& entry) {
  std::string path(PATH_MAX, '\0');
  const ssize_t length = ::readlink(task_path(tid, "exe").c_str(), path.data(), path.size());
  path.resize(std::max<ssize_t>(length, 0));
  return path == entry.path || path == entry.path + " (deleted)";
}

std::optional<Sleep> sleep_of(pid_t tid) {
  const std::string line = read_task_file(tid, "syscall");
  if (line.empty() || line[0] < '0' || line[0] > '9') return std::nullopt;
  char* rest = nullptr;
  Sleep sleep;
  sleep.call.number = std::strtoll(line.c_str(), &rest, 10);
  for (std::uint64_t& argument : sleep.call.arguments) argument = std::strtoull(rest, &rest, 16);
  sleep.sp.value = std::strtoull(rest, &rest, 16);
  sleep.ip.value = std::strtoull(rest, &rest, 16);
  return sleep;
}

bool SleepTime::ended_in_this_stop(pid_t tid) const {
  return voluntary_switches(read_task_file(tid, "sched")) == switches + 1;
}

SleepTime SleepClock::measure(pid_t tid) {
  const int cpu = last_processor(tid);
  const std::chrono::nanoseconds now = now_on(cpu);
  const std::string sched = read_task_file(tid, "sched");
  const std::chrono::nanoseconds since = last_ran(sched);
  // A migration resets the record to 0.
  if (since.count() == 0 || since > now || !sleep_of(tid) || last_processor(tid) != cpu) return {};
  return {now - since, voluntary_switches(sched)};
}

std::chrono::nanoseconds SleepClock::now_on(int cpu) {
  const auto [known, is_new] = now_.try_emplace(cpu);
  cpu_set_t before;
  if (!is_new || cpu < 0 || ::sched_getaffinity(0, sizeof before, &before) != 0) {
    return known->second;
  }
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  if (::sched_setaffinity(0, sizeof only, &only) == 0) {
    timespec unused{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &unused);  // Brings this thread's record up to date.
    known->second = last_ran(read_task_file(::gettid(), "sched"));
    ::sched_setaffinity(0, sizeof before, &before);
  }
  return known->second;
}

}  // namespace utracefs::probes
