#include "probes/kernel/tasks.h"

#include <sched.h>

#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/kernel/lines.h"

namespace utracefs::probes::kernel {
namespace {

/// With more threads than this, those that are no target's are looked up afresh.
constexpr std::size_t kMostTasks = 65536;
constexpr std::size_t kTaskNameSize = 15;

std::string text_in(const RawRecord& record, std::size_t offset, std::size_t size) {
  if (offset >= record.bytes.size()) return {};
  const auto* const text = reinterpret_cast<const char*>(&record.bytes[offset]);
  return {text, ::strnlen(text, std::min(size, record.bytes.size() - offset))};
}

}  // namespace

Tasks::Entry& Tasks::entry(pid_t tid) {
  const auto [entry, is_new] = entries_.try_emplace(tid);
  if (is_new) entry->second.task = look_up(tid);
  return entry->second;
}

Task Tasks::look_up(pid_t tid) const {
  if (tid == 0) return {0, 0, 0, "<idle>"};
  const auto pid = static_cast<pid_t>(numeric_field(read_task_file(tid, "status"), "Tgid"));
  if (const std::string name = read_task_file(tid, "comm"); pid != 0 && !name.empty()) {
    return {tid, pid, 0, name.substr(0, std::min(name.size() - 1, kTaskNameSize))};
  }
  const Result<std::string> saved = tracefs_.top().read("saved_cmdlines");
  for (std::string_view rest = saved ? *saved : std::string_view(); !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    if (std::cmp_equal(number_in(take_word(line)), tid)) return {tid, tid, 0, std::string(line)};
  }
  return {tid, tid, 0, "<...>"};
}

const Task& Tasks::introduce(pid_t tid) {
  Entry& known = entry(tid);
  if (!std::exchange(known.is_introduced, true)) consumer_.on_task(known.task);
  return known.task;
}

void Tasks::add_target(pid_t pid) {
  targets_.insert(pid);
  // Once a thread has gone, nothing tells whose it was.
  for (const pid_t tid : list_threads(pid)) entry(tid);
}

void Tasks::on_new_task(const Format& format, const RawRecord& record) {
  const Task creator = *record.task;
  const auto tid = record.at<pid_t>(format.offset_of("pid"));
  const bool is_thread =
      (record.at<std::uint64_t>(format.offset_of("clone_flags")) & CLONE_THREAD) != 0;
  if (entries_.size() >= kMostTasks) {
    std::erase_if(entries_, [this](const auto& each) { return !is_target(each.second.task.pid); });
  }
  entries_[tid] = {{tid, is_thread ? creator.pid : tid, creator.tid,
                    text_in(record, format.offset_of("comm"), kTaskNameSize)}};
  if (reports_forks) introduce(tid);

  targets_.erase(tid);
  if (is_thread || !is_target(creator.pid) || !follows_children) return;
  targets_.insert(tid);
  on_child(creator.pid, tid);
}

void Tasks::on_rename(const Format& format, const RawRecord& record) {
  // Some kernels leave out which thread is meant.
  const auto tid = record.at<pid_t>(format.offset_of("pid"));
  Entry& renamed = entry(tid != 0 ? tid : record.task->tid);
  renamed.task.name = text_in(record, format.offset_of("newcomm"), kTaskNameSize);
  if (renamed.is_introduced) consumer_.on_task(renamed.task);
}

void Tasks::on_exec(const Format& format, const RawRecord& record) {
  if (!is_target(record.task->pid)) return;
  const auto location = record.at<std::uint32_t>(format.offset_of("filename"));
  on_new_program(record.task->pid, text_in(record, location & 0xffff, location >> 16));
}

}  // namespace utracefs::probes::kernel
