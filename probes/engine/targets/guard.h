#pragma once

#include <functional>
#include <string>

#include "probes/code/hooks.h"
#include "probes/engine.h"
#include "probes/engine/process/shared_memory.h"
#include "probes/engine/targets/guard_survey.h"

namespace utracefs::probes {

/// Tells one target's agent what its hooks cannot see, so that no hit harms the target, and tells
/// the user what that costs. It belongs to the strand, and never blocks.
///
/// Each time that modules have come: note_module() for each, arm their hooks, survey if need be,
/// and then hooks_are_in(). No probe may be armed, nor the loader released, before that.
class TargetGuard {
 public:
  using Notice = std::function<void(const std::string&)>;

  TargetGuard(const Process& process, const SharedMemory& shared, Notice notice);

  void configure(const Settings& settings) const;
  /// `ran_unhooked` says whether some of its code may have run before its hooks were in.
  void note_module(std::string_view name, const Hooks& hooks, bool ran_unhooked);
  /// For a hook that could not be armed.
  void note_unarmed(agent::Hazards hazards);
  /// The program may have done anything unseen, as before an attach.
  void note_lapse() { needs_survey_ = true; }

  bool needs_survey() const { return needs_survey_; }
  /// Takes the result of survey_process(), which was run once the hooks were armed.
  void apply(const GuardSurvey& survey);
  /// `loader_serial` is the one at which the modules were listed.
  void hooks_are_in(std::uint32_t loader_serial) const;

  /// Gives a notice, once, for each way in which hits have fallen short.
  void report();

 private:
  agent::Guard& guard() const { return shared_.control().guard; }
  void add_hazards(agent::Hazards hazards, std::string cause);
  void note_memory_hazard(agent::HeapObstacle cause);
  void note_unseen_filters(std::uint32_t count);
  std::string why_calls_are_forbidden() const;

  const Process& process_;
  const SharedMemory& shared_;
  Notice notice_;
  std::uint32_t unseen_filters_ = 0;  ///< How many of its filters no hook saw being installed.
  std::string unwatched_;             ///< The first cause of kForbidsCalls.
  std::uint32_t reported_ = 0;
  bool needs_survey_ = false;
};

}  // namespace utracefs::probes
