#include "fs/control/overhead_keeper.h"

#include <algorithm>
#include <ctime>
#include <vector>

namespace utracefs::fs {
namespace {

// What a hit is taken to cost its target, in nanoseconds. In a real program it is more than in a
// loop, since trampolines, stubs and rings compete with the program for the caches.
constexpr double kHitCost = 50;
constexpr double kStackCopyCost = 1500;

std::optional<std::uint64_t> process_cpu_time(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) return {};
  return static_cast<std::uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

FunctionLoad function_load(const Tap::Load& load) {
  return {static_cast<double>(load.hits) * kHitCost +
              static_cast<double>(load.hits_with_stack) * kStackCopyCost,
          static_cast<double>(load.time) /
              static_cast<double>(std::max<std::uint64_t>(load.timed_calls, 1))};
}

}  // namespace

void OverheadKeeper::set_percent(double percent) {
  percent_ = percent;
  budget_.reset();
  if (percent != 0) budget_.emplace(percent);
  before_ = read_cpu_times();
}

void OverheadKeeper::restart() {
  dropped_.clear();
  set_percent(percent_);
}

OverheadKeeper::CpuTimes OverheadKeeper::read_cpu_times() const {
  CpuTimes times;
  if (!budget_) return times;
  for (const probes::TargetStatus& target : engine_.targets()) {
    if (const auto time = process_cpu_time(target.pid)) times[target.pid] = *time;
  }
  return times;
}

// Only the processes that had hits count, or a busy one beside them would hide their cost.
double OverheadKeeper::cpu_time_of(const CallRecorder::Activity& activity,
                                   const CpuTimes& now) const {
  std::uint64_t sum = 0;
  for (const auto& [pid, span] : activity.processes) {
    const auto after = now.find(pid);
    const auto before = before_.find(pid);
    // For one that has just joined or has ended, the time between its hits has to do.
    const bool is_known =
        after != now.end() && before != before_.end() && after->second >= before->second;
    sum += is_known ? after->second - before->second : span.last - span.first;
  }
  return static_cast<double>(sum);
}

bool OverheadKeeper::settle(const TapSet& taps, const CallRecorder::Activity& activity,
                            CpuTimes now) {
  std::vector<std::shared_ptr<const Tap>> called;
  std::vector<FunctionLoad> loads;
  if (!activity.processes.empty()) {
    taps.for_each([&](const std::shared_ptr<Tap>& tap, const std::vector<Tap::User>& users) {
      if (tap->load.hits == 0) return;
      const Tap::Load load = std::exchange(tap->load, {});
      // Landmarks and commands have to stay.
      if (tap->kind == Tap::Kind::kLandmark || !std::ranges::all_of(users, &Tap::User::traces)) {
        return;
      }
      called.push_back(tap);
      loads.push_back(function_load(load));
    });
  }
  const double cpu_time = cpu_time_of(activity, now);
  before_ = std::move(now);
  if (!budget_) return false;
  const std::vector<std::size_t> chosen = budget_->settle(loads, cpu_time);
  for (const std::size_t index : chosen) dropped_[called[index]->function->address] = called[index];
  return !chosen.empty();
}

}  // namespace utracefs::fs
