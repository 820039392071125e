#include "probes/kernel/targets.h"

#include <fmt/format.h>

#include <algorithm>

#include "probes/base/task.h"
#include "probes/base/text.h"

namespace utracefs::probes::kernel {
namespace {

constexpr std::size_t kMostBinaries = 1024;

bool has_ended(pid_t pid) { return std::ranges::all_of(list_threads(pid), has_exited); }

}  // namespace

Targets::Targets(Backend& backend) : backend_(backend) {
  // The drain may call these after this has gone, though not after the backend has.
  backend.tasks().on_child = [this, &backend](pid_t parent, pid_t child) {
    backend.post([this, parent, child] {
      if (targets_.contains(parent)) targets_[child] = {targets_.at(parent).program};
    });
  };
  backend.tasks().on_new_program = [this, &backend](pid_t pid, std::string program) {
    backend.post([this, pid, program = std::move(program)] { follow_exec(pid, program); });
  };
}

void Targets::add(pid_t pid, const std::string& path, Answer done) {
  const auto program = std::make_shared<Result<Program>>(Error{});
  backend_.offload([=](const Tracefs&) { *program = open_program(pid, path); },
                   [this, pid, program, is_starting = !path.empty(), done = std::move(done)] {
                     const Result<void> admitted =
                         *program ? admit(pid, **program, is_starting) : program->error();
                     if (!admitted) return done(admitted);
                     on_change([done] { done({}); });
                   });
}

Result<void> Targets::admit(pid_t pid, Program program, bool is_starting) {
  for (std::shared_ptr<Binary>& binary : program) {
    const std::pair key(binary->file, binary->changed_at);
    if (!binaries_.contains(key)) {
      if (binaries_.size() >= kMostBinaries) {
        return Error{ENOSPC,
                     fmt::format("the kernel's uprobes can serve at most {} different files",
                                 kMostBinaries)};
      }
      backend_.symbols().add(binaries_[key] = binary);
    }
    binary = binaries_.at(key);
  }
  targets_[pid] = {std::make_shared<Program>(std::move(program)), is_starting};
  backend_.in_hit_order([&tasks = backend_.tasks(), pid] { tasks.add_target(pid); });
  return {};
}

Result<void> Targets::remove(pid_t pid) {
  if (targets_.erase(pid) == 0) return Error{ESRCH, "it is not traced with the kernel's uprobes"};
  backend_.in_hit_order([&tasks = backend_.tasks(), pid] { tasks.remove_target(pid); });
  on_change([] {});
  return {};
}

void Targets::follow_exec(pid_t pid, const std::string& program) {
  const auto target = targets_.find(pid);
  if (target == targets_.end() || std::exchange(target->second.is_starting, false)) return;
  add(pid, "", [this, pid, program](const Result<void>& added) {
    if (added) return;
    (void)remove(pid);
    ++untraced_;
    backend_.notice(fmt::format("{} went on to run {}, which is not traced: {}", pid,
                                printable(program),
                                has_ended(pid) ? "it has ended already" : added.error().message));
  });
}

void Targets::remove_departed() {
  std::vector<pid_t> departed;
  for (const auto& [pid, target] : targets_) {
    if (has_ended(pid)) departed.push_back(pid);
  }
  if (departed.empty()) return;
  backend_.in_hit_order([this, &backend = backend_, departed] {
    backend.post([this, departed] {
      for (const pid_t pid : departed) {
        if (has_ended(pid)) targets_.erase(pid);
      }
      on_change([] {});
    });
  });
}

std::set<const Program*> Targets::programs() const {
  std::set<const Program*> programs;
  for (const auto& [pid, target] : targets_) programs.insert(target.program.get());
  return programs;
}

void Targets::list(std::vector<TargetStatus>& list) const {
  for (const auto& [pid, target] : targets_) {
    if (has_ended(pid)) continue;
    const std::string name = read_task_file(pid, "comm");
    list.push_back({pid, name.substr(0, name.rfind('\n')), "traced"});
  }
}

}  // namespace utracefs::probes::kernel
