#include "fs/core/arming.h"

#include <algorithm>
#include <utility>

#include "fs/core/tracer.h"
#include "fs/probe/probe_definition.h"
#include "fs/tree/steps.h"
#include "probes/base/rcu.h"
#include "probes/base/text.h"

namespace utracefs::fs {

void Arming::note_change(Event& event) {
  if (!std::exchange(event.changed_, true)) changed_.push_back(event.shared_from_this());
}

void Arming::apply(Done done) {
  Events wanted;
  Events unwanted;
  for (std::shared_ptr<Event>& event : std::exchange(changed_, {})) {
    event->changed_ = false;
    if (event->active()) {
      wanted.push_back(std::move(event));
    } else if (async) {
      disarm(*event);
    } else {
      unwanted.push_back(std::move(event));
    }
  }
  if (unwanted.empty()) {
    arm(wanted, std::move(done));
    return;
  }
  disarm_one_by_one(std::move(unwanted), [this, wanted = std::move(wanted), done = std::move(done)](
                                             const Result<void>&) { arm(wanted, done); });
}

void Arming::update_stack_capture(const Event& event) {
  const bool wanted = std::ranges::any_of(
      event.files(), [](const auto& file) { return file->active() && file->wants_stack(); });
  for (Definition* definition : event.definitions()) {
    if (definition->probe && std::exchange(definition->captures_stack_, wanted) != wanted) {
      tracer_.engine().set_stack_capture(*definition->probe, wanted);
    }
  }
}

bool Arming::disarm(const Event& event) {
  bool was_armed = false;
  for (Definition* definition : event.definitions()) {
    if (!definition->probe || definition->state_ == Definition::State::kDisarmed) continue;
    definition->state_ = Definition::State::kDisarmed;
    tracer_.engine().disable(*definition->probe);
    was_armed = true;
  }
  return was_armed;
}

void Arming::disarm_one_by_one(Events events, Done done) {
  Step step = [this, events = std::move(events),
               next = std::size_t{0}](const Done& finish) mutable {
    while (next < events.size()) {
      const Event& event = *events[next++];
      if (event.active() || !disarm(event)) continue;
      synchronize(finish);
      return true;
    }
    return false;
  };
  run_steps(std::move(step), std::move(done));
}

void Arming::arm(const Events& events, Done done) {
  const std::uint64_t request = ++requests_;
  Definitions definitions;
  std::vector<probes::ProbeId> probes;
  for (const auto& event : events) {
    if (!event->active()) continue;
    update_stack_capture(*event);
    for (Definition* definition : event->definitions()) {
      if (!definition->probe || definition->state_ == Definition::State::kArmed) continue;
      definition->state_ = Definition::State::kArming;
      definition->request_ = request;
      definitions.push_back(definition->shared_from_this());
      probes.push_back(*definition->probe);
    }
  }
  if (probes.empty()) {
    done({});
    return;
  }
  tracer_.engine().enable(
      probes, [this, definitions = std::move(definitions), request, done = std::move(done)](
                  const auto& results) { done(finish_arming(definitions, request, results)); });
}

Result<void> Arming::finish_arming(const Definitions& definitions, std::uint64_t request,
                                   const std::vector<Result<void>>& results) {
  Result<void> first_failure;
  for (std::size_t index = 0; index < definitions.size(); ++index) {
    Definition& definition = *definitions[index];
    const Result<void>& result = results[index];
    if (definition.state_ == Definition::State::kArmed) continue;
    if (first_failure && !result) first_failure = result;
    // A later request to arm or disarm it has the last word.
    if (definition.state_ != Definition::State::kArming || definition.request_ != request) continue;
    if (result) {
      definition.state_ = Definition::State::kArmed;
    } else {
      give_up(definition, result.error());
    }
  }
  return first_failure;
}

void Arming::give_up(const Definition& definition, const Error& error) {
  const Event& event = definition.event();
  disarm(event);
  const std::string text = definition.text();
  tracer_.top().error_log().add(log_source(event.kind()), printable(error.message), printable(text),
                                text.find(' ') + 1);
  const Tracer::Lock lock(tracer_);
  for (const auto& file : event.files()) file->set_enabled(false);
}

void Arming::retire(DefinitionList definitions, Done done) {
  if (async) {
    unregister(std::move(definitions));
    done({});
    return;
  }
  keep_probes(definitions);
  Step step = [this, definitions = std::move(definitions)](const Done& finish) mutable {
    if (definitions.empty()) return false;
    DefinitionList first;
    first.splice(first.end(), definitions, definitions.begin());
    unregister(std::move(first));
    synchronize(finish);
    return true;
  };
  run_steps(std::move(step), std::move(done));
}

std::vector<probes::ProbeId> Arming::keep_probes(DefinitionList& definitions) {
  std::vector<probes::ProbeId> probes;
  probes.reserve(definitions.size());
  std::erase_if(definitions, [&probes](const auto& definition) {
    definition->state_ = Definition::State::kDisarmed;
    if (definition->probe) probes.push_back(*definition->probe);
    return !definition->probe;
  });
  return probes;
}

void Arming::unregister(DefinitionList definitions) {
  const std::vector<probes::ProbeId> probes = keep_probes(definitions);
  if (probes.empty()) return;
  tracer_.engine().unregister_batch(probes, [definitions = std::move(definitions)]() mutable {
    rcu::retire(std::make_unique<DefinitionList>(std::move(definitions)));
  });
}

void Arming::synchronize(Done done) {
  tracer_.engine().synchronize([done = std::move(done)] { done({}); });
}

}  // namespace utracefs::fs
