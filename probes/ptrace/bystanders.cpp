#include "probes/ptrace/bystanders.h"

#include <algorithm>
#include <thread>

#include "probes/base/task.h"

namespace utracefs::probes {

Result<void> Bystanders::hold() {
  const std::vector<MapEntry> map = read_memory_map(borrowed_);
  for (;;) {
    std::vector<pid_t> others = list_threads(pid_);
    std::erase_if(others, [this](pid_t tid) { return tid == borrowed_ || held_.contains(tid); });
    if (others.empty()) return {};
    // Those that are running come last, and so stand still for the shortest time.
    std::ranges::stable_partition(others, [](pid_t tid) { return sleep_of(tid).has_value(); });
    for (const pid_t tid : others) UTRACEFS_TRY(hold_one(tid, map));
  }
}

Result<void> Bystanders::hold_one(pid_t tid, const std::vector<MapEntry>& map) {
  constexpr int kMostSamples = 20;
  for (int samples = 1;; ++samples) {
    const std::optional<Sleep> sleep = sleep_of(tid);
    const auto thread = held_.try_emplace(tid, pid_, memory_).first->second.stop(tid);
    if (!thread) {
      const bool is_spared = sleep && is_ordinary_wait(sleep->call);
      return is_spared || has_exited(tid) ? Result<void>() : thread.error();
    }
    if (samples == kMostSamples || !(*thread)->tracee.stopped()) return {};
    const auto state = ThreadState::read(tid);
    if (!state || state->will_restart() || moment_.check(tid, map, *state)) return {};
    held_.erase(tid);
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

}  // namespace utracefs::probes
