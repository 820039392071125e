#pragma once

#include "probes/arch/patch.h"
#include "probes/base/text.h"
#include "probes/engine.h"
#include "probes/engine/modules/binaries.h"
#include "probes/engine/modules/global_symbols.h"

namespace utracefs::probes {

/// What all of an engine's targets share. It belongs to the strand.
struct Context {
  explicit Context(Loop& engine_loop) : loop(engine_loop), binaries(engine_loop) {}

  void notice(const std::string& message) const {
    if (on_notice) on_notice(printable(message));
  }

  Loop& loop;
  Binaries binaries;
  GlobalSymbols symbols;
  Settings settings;
  const LiveWrite live_write = live_write_here();
  std::uint32_t own_filters = 0;  ///< How many seccomp filters the engine runs under.
  /// The counts of what has been done, and what former targets had counted.
  Stats totals;
  Engine::Notice on_notice;
};

}  // namespace utracefs::probes
