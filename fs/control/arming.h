#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fs/model/model.h"
#include "fs/probe/probe_definition.h"
#include "fs/tree/request.h"
#include "probes/engine.h"

namespace utracefs::fs {

/// Keeps the engine's probes in step with the events: armed while any instance has the event
/// active, and unregistered once it is removed. Belongs to the strand, and takes no lock.
class Arming {
 public:
  /// So many events take well under a millisecond. A request gives way between such parts.
  static constexpr std::size_t kEventsAtOnce = 512;

  Arming(Model& model, probes::Engine& engine) : model_(model), engine_(engine) {}

  /// Follows every change to EventFiles: publishes it, and disarms and arms probes to match.
  ///
  /// A request that gives way between its changes calls publish() before it does, or another's
  /// apply() would take them over. It passes all that it got from there as `published`.
  Job<Result<void>> apply(Request& request, Model::Events published = {});
  void publish(Model::Events& published);
  /// The same for changes that cannot need a probe armed. It never waits, whatever `async` says.
  void apply_now();
  /// Arms the probes of those events that are active, in one request to the engine.
  ///
  /// An event that cannot be armed is left disabled, and the reason goes to `error_log`. So is one
  /// that is not yet armed when the request is cancelled, unless another waits for it too.
  Job<Result<void>> arm(Request& request, Model::Events events);

  /// Removes the definitions in order, up to the first whose event is busy: that is EBUSY.
  Job<Result<void>> remove(Request& request, std::vector<Definition*> definitions);
  /// The same, but it never waits.
  void remove_now(std::span<Definition* const> definitions);
  /// Removes all that `owner` has of one kind, or of all kinds, or none if one is busy.
  Job<Result<void>> remove_all(Request& request, std::optional<Event::Kind> kind,
                               const Owner* owner = nullptr);

  /// Ends when disarmed probes are out of the targets' code, and removed ones are freed.
  Job<Result<void>> synchronize(Request& request);
  /// Brings Event::misses up to date with the hits that have been delivered.
  void count_misses(Event& event);

  /// If false, each event that is disabled or removed is waited for, as in Linux.
  bool async = true;

 private:
  using State = ProbeDefinition::Arming::State;

  /// A probe that one request waits for.
  struct Wanted {
    std::shared_ptr<ProbeDefinition> definition;
    std::uint32_t disarmings;
  };

  void update_stack_capture(const Event& event);
  /// Returns whether any of its probes was armed.
  bool disarm(const Event& event);
  void begin_arming(const Event& event, std::vector<Wanted>& wanted);
  Job<Result<void>> remove_in_parts(Request& request, std::vector<Definition*> definitions);
  Result<void> finish_arming(const Wanted& wanted, const Result<void>& result);
  void give_up(const ProbeDefinition& definition, const Error& error);
  /// Frees the definitions once no hit can refer to them. Returns whether any had a probe.
  bool unregister(DefinitionList definitions);

  Model& model_;
  probes::Engine& engine_;
};

}  // namespace utracefs::fs
