#include "fs/files/page_readers.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "probes/base/task.h"

namespace utracefs::fs {
namespace {

/// Ends the wait for a child that is stopped, or that does something else than record.
constexpr std::chrono::seconds kPatience{3};

bool is_trace_cmd(pid_t pid) {
  return probes::read_task_file(pid, "comm") == "trace-cmd\n" && !probes::has_exited(pid);
}

}  // namespace

PageReaders::Entry::Entry(PageReaders& readers, pid_t pid)
    : pids_(readers.pids_), position_(pids_->insert(pid)) {
  std::exchange(readers.joined_, {}).set();
}

PageReaders::Entry::~Entry() { pids_->erase(position_); }

Job<> PageReaders::wait_for_recorders(Request& request) const {
  if (!is_trace_cmd(request.caller())) co_return;
  const std::vector<pid_t> children = probes::list_children(request.caller());
  const auto is_starting = [this](pid_t pid) { return !pids_->contains(pid) && is_trace_cmd(pid); };
  const Jobs::Clock::time_point deadline = Jobs::Clock::now() + kPatience;
  while (std::ranges::any_of(children, is_starting)) {
    const bool has_joined = co_await request.wait_until(joined_, deadline);
    if (!has_joined) co_return;
  }
}

}  // namespace utracefs::fs
