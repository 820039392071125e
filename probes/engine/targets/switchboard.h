#pragma once

#include "probes/engine/targets/reclaimer.h"

namespace utracefs::probes {

/// Enables, disables and unregisters probes. Only enabling waits for targets: the others change the
/// shared records, and leave the rest to the Reclaimer.
class Switchboard {
 public:
  Switchboard(Context& context, TargetSet& targets, Reclaimer& reclaimer)
      : context_(context), targets_(targets), reclaimer_(reclaimer) {}

  /// Checks the probe against the targets, and adds it, disabled.
  Result<ProbeId> add(ProbeSpec spec);
  /// The probes are on at once. The job ends when each is armed in every target, or has been
  /// refused and is off again.
  Job<std::vector<Result<void>>> enable(std::span<const ProbeId> ids);
  void disable(ProbeId id);
  void remove(std::span<const ProbeId> ids, Loop::Task reclaimed);
  /// Call it when the Announcer has gained or lost its listener.
  void update_tracing();

 private:
  void switch_on(Probe& probe);
  void switch_off(Probe& probe);
  Job<std::vector<Result<void>>> confirm(std::vector<ProbeId> ids);
  Result<void> result_of_enabling(ProbeId id, std::span<const Target* const> refusers);

  Context& context_;
  TargetSet& targets_;
  Reclaimer& reclaimer_;
  std::size_t enabled_count_ = 0;
  std::uint64_t enablings_ = 0;
};

}  // namespace utracefs::probes
