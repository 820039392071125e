#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/memory_map.h"
#include "probes/x86_64/thread_state.h"

/// What /proc tells of a thread, without disturbing it.
namespace utracefs::probes {

/// The threads of `pid`, its first one first. Empty if it has gone.
std::vector<pid_t> list_threads(pid_t pid);

std::string task_path(pid_t tid, std::string_view file);
/// Empty if the file cannot be read.
std::string read_task_file(pid_t tid, std::string_view file);
/// The number that a "name: value" line of `text` starts with, or 0.
std::uint64_t numeric_field(std::string_view text, std::string_view name, int base = 10);

/// Whether the thread has exited, reaped or not.
bool has_exited(pid_t tid);
std::vector<MapEntry> read_memory_map(pid_t tid);
bool is_libc(const MapEntry* entry);
/// Whether it is glibc's dynamic loader.
bool is_loader(const MapEntry* entry);
bool is_agent(const MapEntry* entry);
bool is_executable_of(pid_t tid, const MapEntry& entry);

/// A thread that is off the processor, inside a system call.
struct Sleep {
  SystemCall call;
  RemoteAddress sp;
  RemoteAddress ip;
};
std::optional<Sleep> sleep_of(pid_t tid);

/// How long a thread had slept at least, when it was looked at.
struct SleepTime {
  std::chrono::nanoseconds length{};
  std::uint64_t switches = 0;

  /// Whether the thread has done nothing since but wake and enter a ptrace stop.
  bool ended_in_this_stop(pid_t tid) const;
};

/// Measures sleeps by the scheduler's record of when a thread last ran.
///
/// That clock differs between processors, so this moves the calling thread to each one that it
/// needs, once.
class SleepClock {
 public:
  /// Zero if the kernel does not tell.
  SleepTime measure(pid_t tid);

 private:
  std::chrono::nanoseconds now_on(int cpu);

  std::map<int, std::chrono::nanoseconds> now_;
};

}  // namespace utracefs::probes
