#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/memory_map.h"

/// What /proc tells of a thread, without disturbing it.
namespace utracefs::probes {

/// The threads of `pid`, its first one first. Empty if it has gone.
std::vector<pid_t> list_threads(pid_t pid);
/// The children of one of its threads. Empty on a kernel that does not list them.
std::vector<pid_t> list_children(pid_t pid, pid_t tid);
/// Those of all of its threads.
std::vector<pid_t> list_children(pid_t pid);

std::string task_path(pid_t tid, std::string_view file);
/// Empty if the file cannot be read.
std::string read_task_file(pid_t tid, std::string_view file);
/// The number that a "name: value" line of `text` starts with, or 0.
std::uint64_t numeric_field(std::string_view text, std::string_view name, int base = 10);

/// How many seccomp filters a thread has, given its `status`.
std::uint32_t seccomp_filters(std::string_view status);
/// 'R' if a thread is running or could be, and so on, given its `stat`. 0 if it has gone.
char state_letter(std::string_view stat);
/// The processor that a thread last ran on, given its `stat`, or -1.
int last_processor(std::string_view stat);
/// Whether its process group has its terminal, given its `stat`.
bool is_in_foreground(std::string_view stat);

/// Whether the thread has exited, reaped or not.
bool has_exited(pid_t tid);
std::vector<MapEntry> read_memory_map(pid_t tid);
bool is_executable_of(pid_t tid, const MapEntry& entry);

/// Of the calling process. In any other, its capabilities hold for that namespace alone.
bool is_in_first_user_namespace();

}  // namespace utracefs::probes
