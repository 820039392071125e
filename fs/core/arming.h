#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "fs/event/event.h"
#include "fs/tree/node.h"
#include "probes/engine.h"

namespace utracefs::fs {

class Tracer;

/// Keeps the engine's probes in step with the events: armed while any instance has the event
/// active, and unregistered once it is removed. Belongs to the strand.
class Arming {
 public:
  explicit Arming(Tracer& tracer) : tracer_(tracer) {}

  void note_change(Event& event);
  /// See Tracer::apply. All probes to be armed go to the engine in one request.
  void apply(Done done);
  /// Unregisters the probes, and frees the definitions once no hit can refer to them.
  void retire(DefinitionList definitions, Done done);

  /// If false, each event that is disabled or removed is waited for, as in Linux.
  bool async = true;

 private:
  using Definitions = std::vector<std::shared_ptr<Definition>>;
  using Events = std::vector<std::shared_ptr<Event>>;

  void update_stack_capture(const Event& event);
  /// Returns whether any of its probes was armed.
  bool disarm(const Event& event);
  void disarm_one_by_one(Events events, Done done);
  void arm(const Events& events, Done done);
  Result<void> finish_arming(const Definitions& definitions, std::uint64_t request,
                             const std::vector<Result<void>>& results);
  void give_up(const Definition& definition, const Error& error);
  /// Marks them disarmed, drops those that have no probe, and returns the probes of the rest.
  static std::vector<probes::ProbeId> keep_probes(DefinitionList& definitions);
  void unregister(DefinitionList definitions);
  void synchronize(Done done);

  Tracer& tracer_;
  Events changed_;
  std::uint64_t requests_ = 0;
};

}  // namespace utracefs::fs
