#include "fs/control/overhead_keeper.h"

#include <algorithm>
#include <ctime>
#include <vector>

#include "fs/probe/probe_definition.h"

namespace utracefs::fs {
namespace {

/// The nanoseconds of a hit that no handler can time: the way in and out. In a real program it is
/// more than in a loop, since trampolines and stubs compete with the program for the caches.
constexpr double kPassageCost = 40;
/// The handlers' time is measured for all hits together. One with a stack takes this many shares.
constexpr double kSharesOfStack = 30;

std::optional<std::uint64_t> process_cpu_time(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) return {};
  return static_cast<std::uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

double shares_of(const Tap::Load& load) {
  return static_cast<double>(load.hits) +
         static_cast<double>(load.hits_with_stack) * kSharesOfStack;
}

FunctionLoad function_load(const Tap::Load& load, double cost_of_share) {
  return {static_cast<double>(load.hits) * kPassageCost + shares_of(load) * cost_of_share,
          static_cast<double>(load.time) /
              static_cast<double>(std::max<std::uint64_t>(load.timed_calls, 1))};
}

}  // namespace

void OverheadKeeper::set_percent(double percent) {
  percent_ = percent;
  budget_.reset();
  if (percent != 0) budget_.emplace(percent);
  before_ = read_cpu_times();
  probe_hits_.reset();
  recent_time_ = recent_shares_ = 0;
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

// Only the processes that had hits count, or a busy one beside them would hide their cost. Which
// those are is not known for events, so then it is `of_all`.
double OverheadKeeper::cpu_time_of(const CallRecorder::Activity& activity, const CpuTimes& now,
                                   bool of_all) const {
  auto processes = activity.processes;
  if (of_all) {
    for (const auto& [pid, time] : now) processes.try_emplace(pid);
  }
  std::uint64_t sum = 0;
  for (const auto& [pid, span] : processes) {
    const auto after = now.find(pid);
    const auto before = before_.find(pid);
    // For one that has just joined or has ended, the time between its hits has to do.
    const bool is_known =
        after != now.end() && before != before_.end() && after->second >= before->second;
    sum += is_known ? after->second - before->second : span.last - span.first;
  }
  return static_cast<double>(sum);
}

void OverheadKeeper::add_probes(std::vector<Payer>& payers) {
  const bool is_first_look = !probe_hits_;
  auto before =
      std::exchange(probe_hits_, std::nullopt).value_or(decltype(probe_hits_)::value_type());
  probe_hits_.emplace();
  for (const auto& each : model_.registry().definitions()) {
    ProbeDefinition* const definition = ProbeDefinition::of(each.get());
    if (definition == nullptr || definition->hits == 0) continue;
    (*probe_hits_)[definition->probe] = definition->hits;
    const std::uint64_t hits = definition->hits - before[definition->probe];
    if (is_first_look || hits == 0) continue;
    if (const auto dropped = dropped_probes_.find(definition->probe);
        dropped != dropped_probes_.end()) {
      if (dropped->second.disarmings == definition->arming.disarmings) continue;
      dropped_probes_.erase(dropped);
    }
    payers.push_back({{hits, definition->arming.captures_stack ? hits : 0}, nullptr, definition});
  }
}

void OverheadKeeper::drop(const Payer& payer) {
  if (payer.tap) {
    dropped_[payer.tap->function->address] = payer.tap;
    return;
  }
  ProbeDefinition& definition = *payer.definition;
  engine_.disable(definition.probe);
  dropped_probes_[definition.probe] = {
      std::shared_ptr<const ProbeDefinition>(definition.shared_from_this(), &definition),
      definition.arming.disarmings};
}

bool OverheadKeeper::settle(const TapSet& taps, const CallRecorder::Activity& activity,
                            CpuTimes now) {
  std::vector<Payer> payers;
  if (budget_) add_probes(payers);
  const bool has_events = !payers.empty();
  double shares = 0;
  for (const Payer& payer : payers) shares += shares_of(payer.load);
  if (!activity.processes.empty()) {
    taps.for_each([&](const std::shared_ptr<Tap>& tap, const std::vector<Tap::User>& users) {
      if (tap->load.hits == 0) return;
      const Tap::Load load = std::exchange(tap->load, {});
      shares += shares_of(load);
      // Landmarks and commands have to stay.
      if (tap->kind != Tap::Kind::kLandmark && std::ranges::all_of(users, &Tap::User::traces))
        payers.push_back({load, tap});
    });
  }
  const double cpu_time = cpu_time_of(activity, now, has_events);
  before_ = std::move(now);
  if (!budget_) return false;
  if (shares == 0) {
    budget_->settle({}, cpu_time);
    return false;
  }

  // Few handlers are timed, so one look says little, and a function that is dropped stays so.
  constexpr double kKept = 0.9;
  recent_time_ = recent_time_ * kKept + static_cast<double>(activity.handler_time);
  recent_shares_ = recent_shares_ * kKept + shares;
  std::vector<FunctionLoad> loads;
  loads.reserve(payers.size());
  for (const Payer& payer : payers) {
    loads.push_back(function_load(payer.load, recent_time_ / recent_shares_));
  }
  const std::size_t dropped_before = dropped_.size();
  for (const std::size_t index : budget_->settle(loads, cpu_time)) drop(payers[index]);
  return dropped_.size() != dropped_before;
}

}  // namespace utracefs::fs
