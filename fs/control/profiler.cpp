#include "fs/control/profiler.h"

#include <utility>
#include <vector>

#include "fs/control/tap_set.h"

namespace utracefs::fs {

Profiler::Profiler(Jobs& jobs, Model& model, probes::Engine& engine, CallRecorder& recorder)
    : jobs_(jobs),
      model_(model),
      engine_(engine),
      recorder_(recorder),
      run_(std::make_shared<Run>()) {
  run_->profile = std::make_shared<Profile>(model.top().shared_from_this());
}

Profile::Numbering Profiler::numbering() const {
  return
      [&recorder = recorder_](std::uint16_t number) { return recorder.function_numbered(number); };
}

void Profiler::begin() {
  run_ = std::make_shared<Run>();
  run_->profile = std::make_shared<Profile>(model_.top().shared_from_this());
  is_on_ = true;
  counts_callees_ = model_.top().options().graph_time;
  summing_ = engine_.call_sums() != nullptr ? Summing::kWanted : Summing::kNo;
}

Job<> Profiler::prepare() {
  while (summing_ == Summing::kWanted) {
    // The last profile's sums must have been taken.
    const std::shared_ptr<Run> run = run_;
    const Latch delivered;
    engine_.flush_async(delivered.setter());
    co_await jobs_.wait(delivered);
    if (run != run_ || summing_ != Summing::kWanted) continue;
    summing_ = Summing::kYes;
    run->targets = engine_.call_sums();
    engine_.call_sums()->start(counts_callees_);
  }
}

void Profiler::on_armed() {
  is_armed_ = is_on_;
  sample();
}

void Profiler::end() {
  is_on_ = is_armed_ = false;
  sample();
  review(true);
}

void Profiler::review(bool hits_are_needed) {
  Instance& top = model_.top();
  const PidFilter& threads = top.function_pids();
  if (!hits_are_needed && threads.traced.empty() && threads.ignored.empty() &&
      top.options().sleep_time && top.options().graph_time == counts_callees_) {
    return;
  }
  if (std::exchange(summing_, Summing::kNo) != Summing::kYes) return;
  // In this order, the profile has the open calls before any hit that may end one.
  model_.in_hit_order([run = run_, numbering = numbering()] {
    run->targets.exchange(nullptr)->finish(
        [&](const probes::SummedThread& thread) { run->profile->take_over(thread, numbering); });
  });
  engine_.call_sums()->stop();
}

void Profiler::set_sample_rate(std::uint32_t rate) {
  sample_rate_ = 0;
  sample();
  sample_rate_ = rate;
  sample();
}

void Profiler::sample() {
  probes::CallSums* const targets = engine_.call_sums();
  const bool goes_on = is_armed_ && sample_rate_ != 0 && targets != nullptr;
  if (!sampler_ && !goes_on) return;
  if (!sampler_) sampler_ = std::make_unique<CpuSampler>(sample_rate_);
  std::vector<pid_t> processes;
  if (goes_on) {
    for (const probes::TargetStatus& target : engine_.targets()) processes.push_back(target.pid);
  }
  model_.in_hit_order([harvest = sampler_->turn(processes), profile = run_->profile, targets,
                       &symbols = engine_.symbols()] {
    profile->add_samples(harvest, symbols, [&](pid_t pid) { return targets->space_of(pid); });
  });
  if (!goes_on) sampler_.reset();
}

void Profiler::catch_up() {
  if (probes::CallSums* const targets = run_->targets) {
    targets->take_ended(
        [this](const probes::SummedThread& thread) { profile()->take_over(thread, numbering()); });
  }
  if (probes::CallSums* const targets = engine_.call_sums())
    recorder_.add_loads(targets->take_loads(), hit_time_now());
}

ProfileSums Profiler::sums() { return profile()->sums(run_->targets, numbering()); }

}  // namespace utracefs::fs
