#pragma once

#include <cstdint>

#include "fs/model/model.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// A disarmed probe needs no new sieve until it is armed.
enum class SievesOf : std::uint8_t { kArmedProbes, kDisarmedProbes };

/// Gives the probes of an active event new sieves, so that the targets record only those hits that
/// some instance may need to see, and count the rest.
///
/// Call it after any change to the event's enables, filters or triggers, before the write returns.
/// On the strand, without the DrainLock. It never waits.
void update_sieves(Model& model, probes::Engine& engine, const Event& event,
                   SievesOf which = SievesOf::kArmedProbes);

}  // namespace utracefs::fs
