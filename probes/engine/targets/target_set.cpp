#include "probes/engine/targets/target_set.h"

#include <fmt/core.h>

#include <deque>
#include <thread>
#include <unordered_set>

#include "probes/engine/targets/reports.h"

namespace utracefs::probes {
namespace {

void add_counters(const Target& target, Stats& stats) {
  const agent::Data& data = target.shared()->data();
  if (data.canary != agent::Data::kCanary) return;
  stats.lost_events += data.dropped + data.dropped_without_slot;
  stats.missed_events += data.missed;
  stats.stale_reads += data.stale_reads;
}

/// Returns those for which it was the wrong moment.
std::vector<Target*> restore_side_by_side(std::span<Target* const> targets) {
  const std::size_t most_at_once = 2 * std::size_t{cpu_count()};
  std::vector<Target*> left;
  std::deque<std::pair<Target*, std::jthread>> running;
  const auto finish_oldest = [&] {
    running.front().second.join();
    if (running.front().first->finish_last_restore()) left.push_back(running.front().first);
    running.pop_front();
  };
  for (Target* target : targets) {
    if (running.size() == most_at_once) finish_oldest();
    if (auto errand = target->begin_last_restore()) running.emplace_back(target, std::move(errand));
  }
  while (!running.empty()) finish_oldest();
  return left;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only a bug or a lack of memory throws, and is fatal
TargetSet::~TargetSet() {
  context_.on_garbage = [] {};
  context_.workers.reset();
  context_.drain.flush();
  std::vector<Target*> left;
  left.reserve(targets_.size());
  for (const auto& [pid, target] : targets_) left.push_back(target.get());
  left = restore_side_by_side(left);
  constexpr std::chrono::milliseconds kPatience{250};
  for (const auto end = Jobs::Clock::now() + kPatience;
       !left.empty() && Jobs::Clock::now() < end;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    left = restore_side_by_side(left);
  }
  for (const auto& [pid, target] : targets_) target->abandon();
}

std::vector<std::weak_ptr<Target>> TargetSet::snapshot() const {
  std::vector<std::weak_ptr<Target>> targets;
  targets.reserve(targets_.size());
  for (const auto& [pid, target] : targets_) targets.push_back(target);
  return targets;
}

std::vector<const Target*> TargetSet::distinct() const {
  std::vector<const Target*> targets;
  std::unordered_set<const ProgramProbes*> seen;
  for (const auto& [pid, target] : targets_) {
    const ProgramProbes* program = target->program();
    if (program == nullptr || (!targets.empty() && targets.back()->program() == program)) continue;
    if (seen.insert(program).second) targets.push_back(target.get());
  }
  return targets;
}

std::shared_ptr<Target> TargetSet::find(pid_t pid) const {
  const auto found = targets_.find(pid);
  return found != targets_.end() ? found->second : nullptr;
}

Result<std::shared_ptr<Target>> TargetSet::add(Process process,
                                               std::shared_ptr<SharedMemory> shared, pid_t creator,
                                               Target::Past past) {
  auto bindings = context_.bindings_for(shared->geometry);
  UTRACEFS_TRY(bindings);
  agent::Control& control = shared->control();
  control.use_tsc = context_.drain.uses_tsc() ? 1 : 0;
  control.watch_loader = tracing_ ? 1 : 0;
  auto target = std::make_shared<Target>(context_, std::make_shared<Process>(std::move(process)),
                                         std::move(shared), *std::move(bindings), creator, past,
                                         [this](Target& gone) { remove(gone); });
  if (const auto parent = find(creator); parent && past == Target::Past::kUnknown) {
    target->inherit(*parent);
  }
  targets_.emplace(target->pid(), target);
  context_.drain.set_active(tracing_);
  return target;
}

Job<Result<void>> TargetSet::detach(std::weak_ptr<Target> target) {
  if (target.expired()) co_return Result<void>();
  const std::shared_ptr<const Target::Round> round = target.lock()->detach();
  co_await context_.jobs.wait(round->done);
  if (const auto alive = target.lock()) remove(*alive);
  const Result<void>& restored = round->restored;
  if (restored || restored.error().code == ESRCH) co_return Result<void>();
  co_return Error{
      restored.error().code,
      "it is no longer traced, but harmless jumps stay in its code: " + restored.error().message};
}

Job<> TargetSet::drop(std::weak_ptr<Target> target) {
  static_cast<void>(co_await detach(std::move(target)));
}

void TargetSet::remove(Target& target) {
  const std::shared_ptr<Target> found = find(target.pid());
  if (found.get() != &target) return;
  targets_.erase(target.pid());
  if (!target.feed().is_corrupt()) add_counters(target, context_.totals);
  const bool lives_on = target.abandon();
  if (!target.feed().is_corrupt()) target.guard().report();
  if (lives_on) {
    barrier_in_targets();
    stragglers_.push_back(
        {std::make_shared<Readers>(target.readers()), target.patcher().code().every_file()});
    stragglers();
  }
  context_.drain.set_active(tracing_ && !targets_.empty());
  if (!targets_.empty() || !target.process().has_exited()) return;
  if (const auto text = describe_absent_modules(context_.probes, context_.binaries)) {
    context_.notice(*text);
  }
}

const std::vector<TargetSet::Holder>& TargetSet::stragglers() {
  std::erase_if(stragglers_, [](const Holder& holder) { return holder.readers->have_left(); });
  return stragglers_;
}

void TargetSet::remove_departed() {
  for (const auto& weak : snapshot()) {
    const auto target = weak.lock();
    if (target && !target->process().is_running()) remove(*target);
  }
}

Job<> TargetSet::settle_all() {
  std::vector<Latch> settled;
  settled.reserve(targets_.size());
  for (const auto& [pid, target] : targets_) settled.push_back(target->settle());
  co_await context_.jobs.wait_all(std::move(settled));
}

void TargetSet::follow_loaders() {
  for (const auto& [pid, target] : targets_) {
    if (target->owes_modules()) target->settle();
  }
}

void TargetSet::set_tracing(bool tracing) {
  if (std::exchange(tracing_, tracing) == tracing) return;
  for (const auto& [pid, target] : targets_) target->watch_loader(tracing);
  // A loader that began to wait has no drain to notice it any more.
  if (!tracing) follow_loaders();
  context_.drain.set_active(tracing_ && !targets_.empty());
}

void TargetSet::apply_settings() {
  for (const auto& [pid, target] : targets_) target->guard().configure(context_.settings);
}

void TargetSet::attend(pid_t pid) {
  const std::shared_ptr<Target> target = find(pid);
  if (!target || target->state() == Target::State::kDetaching) return;
  if (!target->feed().is_corrupt()) target->guard().report();
  if (target->feed().crowd_to_report.exchange(false)) {
    context_.notice(fmt::format(
        "process {} has over {} threads that hit probes; the hits of the rest count as lost_events",
        pid, agent::kMaxThreads));
  }
  if (!target->feed().is_corrupt()) {
    target->heap().attend();
    target->settle();
    return;
  }
  ++context_.totals.dropped_targets;
  context_.notice(
      fmt::format("process {} is no longer traced: it has overwritten its shared memory", pid));
  target->detach();
  context_.jobs.start(drop(target));
}

void TargetSet::add_stats(Stats& stats) const {
  stats.targets = targets_.size();
  for (const auto& [pid, target] : targets_) {
    add_counters(*target, stats);
    stats.armed_sites += target->patcher().armed_sites();
    stats.draining_pools += target->patcher().tables().collect_pools();
  }
}

}  // namespace utracefs::probes
