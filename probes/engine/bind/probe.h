#pragma once

#include <memory>

#include "probes/engine/drain/hit_sources.h"
#include "probes/engine/modules/study.h"

namespace utracefs::probes {

struct Binding;

/// What a ProbeSpec says of each hit. A location is large, and a Probe has its own.
struct HitSpec {
  using OnTyped = decltype(ProbeSpec::on_typed);

  /// Moves its parts out of `spec`.
  static HitSpec take_from(ProbeSpec& spec) {
    auto on_typed = spec.on_typed ? std::make_shared<OnTyped>(std::move(spec.on_typed)) : nullptr;
    return {std::move(spec.args), std::move(spec.study), std::move(on_typed),
            spec.max_active,      spec.sum_tag,          spec.on_return};
  }

  std::vector<FetchArg> args;
  std::shared_ptr<Study> study;
  std::shared_ptr<const OnTyped> on_typed;  ///< Null for most.
  std::uint32_t max_active = 0;
  std::uint32_t sum_tag = 0;
  bool on_return = false;
};

/// A probe that the engine has accepted.
struct Probe {
  ProbeId id{};
  HitSpec spec;
  FixedLocation location;
  std::shared_ptr<HitForm> form;
  std::shared_ptr<const Sieve> sieve;
  std::uint64_t tick_rate = 0;  ///< When it got that; see StampClock::tick_rate.

  bool enabled = false;
  bool capture_stack = false;
  bool has_matched = false;  ///< Whether it has ever led to a site.
  bool refusal_reported = false;
  bool mismatch_reported = false;
  std::uint32_t enablers = 0;    ///< Calls of Engine::enable that wait to hear of refusals.
  std::uint64_t enabled_at = 0;  ///< Greater for one that was enabled later.
  std::vector<Binding*> bindings;

  /// See resolve().
  Result<std::vector<ProgramAddress>> sites_in(const Program& program) const {
    return spec.study ? spec.study->sites(program) : resolve(location, program);
  }
};

}  // namespace utracefs::probes
