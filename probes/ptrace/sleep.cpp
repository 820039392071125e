#include "probes/ptrace/sleep.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <ctime>

#include "probes/base/task.h"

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

}  // namespace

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
  const int cpu = last_processor(read_task_file(tid, "stat"));
  const std::chrono::nanoseconds now = now_on(cpu);
  const std::string sched = read_task_file(tid, "sched");
  const std::chrono::nanoseconds since = last_ran(sched);
  // A migration resets the record to 0.
  if (since.count() == 0 || since > now || !sleep_of(tid) ||
      last_processor(read_task_file(tid, "stat")) != cpu)
    return {};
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
