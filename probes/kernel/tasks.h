#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "probes/kernel/formats.h"
#include "probes/kernel/record.h"

namespace utracefs::probes::kernel {

/// Who the threads in the kernel's records are, at the time of the record that is being delivered.
/// It follows forks and renames by their events, and asks /proc about older threads. For the drain.
class Tasks {
 public:
  /// All must outlive it.
  Tasks(const Tracefs& tracefs, HitConsumer& consumer) : tracefs_(tracefs), consumer_(consumer) {}

  /// The result lasts until the next record.
  const Task& find(pid_t tid) { return entry(tid).task; }
  /// The same, once the consumer has heard of it.
  const Task& introduce(pid_t tid);

  /// Whether a process is one whose uprobe hits count.
  bool is_target(pid_t pid) const { return targets_.contains(pid); }
  void add_target(pid_t pid);
  void remove_target(pid_t pid) { targets_.erase(pid); }

  void on_new_task(const Format& format, const RawRecord& record);
  void on_rename(const Format& format, const RawRecord& record);
  void on_exec(const Format& format, const RawRecord& record);

  /// Called on the drain, about targets.
  std::function<void(pid_t parent, pid_t child)> on_child;
  std::function<void(pid_t pid, std::string program)> on_new_program;

  // For any thread.
  std::atomic<bool> follows_children = true;
  /// While nothing is traced, the consumer need not hear of every fork on the machine.
  std::atomic<bool> reports_forks = false;

 private:
  struct Entry {
    Task task;
    bool is_introduced = false;
  };

  Entry& entry(pid_t tid);
  Task look_up(pid_t tid) const;

  const Tracefs& tracefs_;
  HitConsumer& consumer_;
  std::unordered_map<pid_t, Entry> entries_;
  std::unordered_set<pid_t> targets_;
};

}  // namespace utracefs::probes::kernel
