#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "probes/kernel/backend.h"
#include "probes/kernel/binary.h"

namespace utracefs::probes::kernel {

/// The processes that are traced with the kernel's uprobes. Belongs to the strand.
class Targets {
 public:
  struct Target {
    std::shared_ptr<const Program> program;
    bool is_starting = false;  ///< It has yet to exec its program.
  };
  using Answer = std::function<void(Result<void>)>;

  explicit Targets(Backend& backend);

  /// See KernelEngine::add_target.
  void add(pid_t pid, const std::string& path, Answer done);
  Result<void> remove(pid_t pid);
  /// Forgets those that have ended, once their last hits and children have been seen.
  void remove_departed();

  const std::map<pid_t, Target>& all() const { return targets_; }
  std::set<const Program*> programs() const;
  void list(std::vector<TargetStatus>& list) const;
  std::uint64_t untraced() const { return untraced_; }

  /// Called when programs() may have changed. It calls back once they have their probes.
  std::function<void(Engine::Done)> on_change;

 private:
  Result<void> admit(pid_t pid, Program program, bool is_starting);
  void follow_exec(pid_t pid, const std::string& program);

  Backend& backend_;
  std::map<pid_t, Target> targets_;
  /// They stay, since records may refer to their symbols.
  std::map<std::pair<FileId, std::int64_t>, std::shared_ptr<Binary>> binaries_;
  std::uint64_t untraced_ = 0;
};

}  // namespace utracefs::probes::kernel
