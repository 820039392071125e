#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "fs/calls/cpu_sampler.h"
#include "fs/function/call_recorder.h"
#include "fs/function/profile.h"
#include "fs/model/model.h"
#include "probes/async/job.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// The present profile, and the two things that feed it beside hits: the sums that targets keep,
/// and CPU samples. Belongs to the strand.
///
/// Targets add up their own calls from the start of a profile for as long as nothing needs the
/// hits. From then on the daemon does, and goes on with the calls that were open.
class Profiler {
 public:
  Profiler(Jobs& jobs, Model& model, probes::Engine& engine, CallRecorder& recorder);

  bool is_on() const { return is_on_; }
  /// The one that runs, or else the last one.
  const std::shared_ptr<Profile>& profile() const { return run_->profile; }

  /// Makes a new profile. prepare() must follow, before its functions are armed.
  void begin();
  Job<> prepare();
  /// They are armed, so samples may begin.
  void on_armed();
  void end();
  /// Ends the summing in the targets if `hits_are_needed`, or if an option or a filter needs them.
  void review(bool hits_are_needed);

  std::uint32_t sample_rate() const { return sample_rate_; }
  /// 0 takes no samples.
  void set_sample_rate(std::uint32_t rate);
  /// Passes on the samples so far, in hit order, and looks for new threads.
  void sample();

  // These two are under the DrainLock, after a flush.
  /// Takes in the sums of processes that have ended, and tells the CallRecorder of summed calls.
  void catch_up();
  ProfileSums sums();

 private:
  enum class Summing : std::uint8_t { kNo, kWanted, kYes };

  struct Run {
    std::shared_ptr<Profile> profile;
    /// Not null while they have some of its sums. The drain clears it.
    std::atomic<probes::CallSums*> targets = nullptr;
  };

  Profile::Numbering numbering() const;

  Jobs& jobs_;
  Model& model_;
  probes::Engine& engine_;
  CallRecorder& recorder_;
  std::shared_ptr<Run> run_;
  bool is_on_ = false;
  bool is_armed_ = false;
  Summing summing_ = Summing::kNo;
  bool counts_callees_ = false;
  std::uint32_t sample_rate_ = 0;
  std::unique_ptr<CpuSampler> sampler_;
};

}  // namespace utracefs::fs
