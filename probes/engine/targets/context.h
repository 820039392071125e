#pragma once

#include "probes/async/thread_checker.h"
#include "probes/async/turnstile.h"
#include "probes/engine.h"
#include "probes/engine/bind/programs.h"
#include "probes/engine/drain/drain.h"
#include "probes/engine/targets/announcer.h"

namespace utracefs::probes {

/// What all of an engine's targets share. It belongs to the strand.
struct Context {
  Context(Loop& engine_loop, HitConsumer& consumer, SharedRegion liveness);

  /// Made on first use.
  Result<std::shared_ptr<Bindings>> bindings_for(agent::Geometry geometry);
  void notice(const std::string& message) const;
  /// Set once the hits made so far have been delivered.
  Latch after_hits(Drain::Haste haste, Drain::Then then = Drain::Then::kNothing);
  /// Takes modules out of the SymbolMap, once no hit in them is waiting.
  void leave_later(std::vector<std::shared_ptr<Placement>> placements);

  Loop& loop;
  ThreadChecker strand;
  Settings settings;
  LiveWrite live_write = live_write_here();
  std::uint32_t own_filters = 0;  ///< How many seccomp filters the engine runs under.
  /// The counts of what has been done, and what former targets had counted.
  Stats totals;
  std::uint64_t last_edition;  ///< See AgentInfo::edition.

  Engine::Notice on_notice;
  /// There is code to restore, or there are bindings to free.
  Loop::Task on_garbage;
  /// The drain has seen that target's loader move, or its memory corrupt.
  std::function<void(pid_t)> on_attention;

  ProbeTable probes;
  Binaries binaries;
  GlobalSymbols symbols;
  Announcer announcer{loop};
  std::array<std::shared_ptr<Bindings>, agent::Geometry::kMaxShrink + 1> bindings;
  Programs programs{probes};

  /// What the drain posts after this has gone is dropped.
  std::shared_ptr<Context*> self = std::make_shared<Context*>(this);
  Drain drain;
  /// A batch takes memory from when it is made, so only as many are made as can be written.
  Turnstile batches;
  /// For whatever reads or writes a target, since that may block.
  std::unique_ptr<Workers> workers;
  /// For debug information, which may take minutes to arrive. That work stops when the lease ends.
  Workers source_workers{2};
  std::shared_ptr<const bool> source_lease = std::make_shared<bool>();
  Jobs jobs{loop};
};

}  // namespace utracefs::probes
