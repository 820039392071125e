#include "fs/model/task_table.h"

namespace utracefs::fs {

void TaskTable::remember(pid_t tid, pid_t pid, std::string_view name) {
  const auto [entry, is_new] = entries_.try_emplace(tid);
  entry->second = {std::string(name), pid};
  recent(tid) = tid;
  if (!is_new) return;
  order_.push_back(tid);
  evict();
}

const TaskTable::Entry* TaskTable::find(pid_t tid) const {
  const auto entry = entries_.find(tid);
  return entry == entries_.end() ? nullptr : &entry->second;
}

std::string_view TaskTable::name(pid_t tid) const {
  const Entry* entry = find(tid);
  return entry == nullptr ? std::string_view("<...>") : entry->name;
}

void TaskTable::set_capacity(std::size_t capacity) {
  capacity_ = capacity;
  evict();
}

void TaskTable::evict() {
  for (; order_.size() > capacity_; order_.pop_front()) {
    entries_.erase(order_.front());
    recent(order_.front()) = 0;
  }
}

}  // namespace utracefs::fs
