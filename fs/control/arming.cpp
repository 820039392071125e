#include "fs/control/arming.h"

#include <algorithm>
#include <utility>

#include "fs/control/sieves.h"
#include "fs/tree/node.h"
#include "probes/base/rcu.h"
#include "probes/base/text.h"

namespace utracefs::fs {
namespace {

template <typename Visit>
void for_each_probe(const Event& event, Visit visit) {
  for (Definition* definition : event.definitions()) {
    if (ProbeDefinition* probe = ProbeDefinition::of(definition)) visit(*probe);
  }
}

bool ends_a_part(std::size_t index) { return (index + 1) % Arming::kEventsAtOnce == 0; }

/// For work that is finished even if its request is cancelled.
Job<> let_others_in(Request& request) {
  if (request.is_due()) static_cast<void>(co_await request.give_way());
}

bool is_armed(const Event& event) {
  bool found = false;
  for_each_probe(event, [&](const ProbeDefinition& definition) {
    found = found || definition.arming.state != ProbeDefinition::Arming::State::kDisarmed;
  });
  return found;
}

}  // namespace

void Arming::publish(Model::Events& published) {
  for (std::shared_ptr<Event>& event : model_.publish_changes()) {
    if (async && !event->active()) {
      disarm(*event);
    } else {
      update_sieves(model_, engine_, *event);
      published.push_back(std::move(event));
    }
  }
}

Job<Result<void>> Arming::apply(Request& request, Model::Events published) {
  publish(published);
  // Without async, each event is waited for before the next, and the last wait restores the code of
  // them all. They are disabled all the same, so a signal only ends the waiting.
  bool owes_wait = false;
  bool any_active = false;
  for (std::size_t index = 0; index < published.size(); ++index) {
    const Event& event = *published[index];
    if (owes_wait && !event.active() && is_armed(event)) {
      const Latch left;
      engine_.await_handlers(left.setter());
      static_cast<void>(co_await request.wait(left));
    }
    if (event.active()) {
      any_active = true;
    } else if (disarm(event) && !async) {
      owes_wait = true;
    }
    if (ends_a_part(index)) co_await let_others_in(request);
  }
  if (owes_wait) static_cast<void>(co_await synchronize(request));
  if (!any_active) co_return Result<void>();
  co_return co_await arm(request, std::move(published));
}

void Arming::apply_now() {
  for (const auto& event : model_.publish_changes()) {
    if (event->active()) {
      update_stack_capture(*event);
      update_sieves(model_, engine_, *event);
    } else {
      disarm(*event);
    }
  }
}

void Arming::update_stack_capture(const Event& event) {
  const bool wanted = std::ranges::any_of(
      event.files(), [](const auto& file) { return file->active() && file->wants_stack(); });
  for_each_probe(event, [&](ProbeDefinition& definition) {
    if (std::exchange(definition.arming.captures_stack, wanted) != wanted) {
      engine_.set_stack_capture(definition.probe, wanted);
    }
  });
}

bool Arming::disarm(const Event& event) {
  bool was_armed = false;
  for_each_probe(event, [&](ProbeDefinition& definition) {
    ProbeDefinition::Arming& arming = definition.arming;
    if (std::exchange(arming.state, State::kDisarmed) == State::kDisarmed) return;
    arming.waiters = 0;
    ++arming.disarmings;
    engine_.disable(definition.probe);
    was_armed = true;
  });
  return was_armed;
}

Job<Result<void>> Arming::arm(Request& request, Model::Events events) {
  std::vector<Wanted> wanted;
  wanted.reserve(events.size());
  for (std::size_t index = 0; index < events.size(); ++index) {
    begin_arming(*events[index], wanted);
    if (ends_a_part(index)) co_await let_others_in(request);
  }
  // Another request may have disabled some meanwhile.
  std::erase_if(wanted, [](const Wanted& each) {
    return each.definition->arming.disarmings != each.disarmings;
  });
  if (wanted.empty()) co_return Result<void>();

  std::vector<probes::ProbeId> probes;
  probes.reserve(wanted.size());
  for (const Wanted& each : wanted) probes.push_back(each.definition->probe);
  const auto results = std::make_shared<std::vector<Result<void>>>();
  const Latch answered;
  engine_.enable(probes, [results, answered](std::vector<Result<void>> given) {
    *results = std::move(given);
    answered.set();
  });
  const Result<void> waited = co_await request.wait(answered);

  Result<void> first_failure;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    const Result<void> result = finish_arming(wanted[index], waited ? (*results)[index] : waited);
    if (first_failure) first_failure = result;
    if (ends_a_part(index) && result) co_await let_others_in(request);
  }
  apply_now();
  co_return first_failure;
}

void Arming::begin_arming(const Event& event, std::vector<Wanted>& wanted) {
  if (!event.active()) return;
  update_stack_capture(event);
  update_sieves(model_, engine_, event, SievesOf::kDisarmedProbes);
  for_each_probe(event, [&](ProbeDefinition& definition) {
    if (definition.arming.state == State::kArmed) return;
    definition.arming.state = State::kArming;
    ++definition.arming.waiters;
    wanted.push_back({{definition.shared_from_this(), &definition}, definition.arming.disarmings});
  });
}

Result<void> Arming::finish_arming(const Wanted& wanted, const Result<void>& result) {
  ProbeDefinition::Arming& arming = wanted.definition->arming;
  if (arming.state == State::kArmed) return {};
  // A later request has disabled it, and has the last word.
  if (arming.disarmings != wanted.disarmings) return result;
  --arming.waiters;
  if (result) {
    arming.state = State::kArmed;
  } else if (arming.waiters == 0) {
    give_up(*wanted.definition, result.error());
  }
  return result;
}

void Arming::give_up(const ProbeDefinition& definition, const Error& error) {
  const Event& event = definition.event();
  disarm(event);
  for (const auto& file : event.files()) file->set_enabled(false);
  if (error.code == EINTR && error.message.empty()) return;
  const std::string text = definition.text();
  model_.top().error_log().add(log_source(event.kind()), printable(error.message), printable(text),
                               text.find(' ') + 1);
}

Job<Result<void>> Arming::remove(Request& request, std::vector<Definition*> definitions) {
  if (definitions.size() > kEventsAtOnce) {
    co_return co_await remove_in_parts(request, std::move(definitions));
  }
  DefinitionList removed = model_.remove(definitions);
  const bool met_busy_event = removed.size() < definitions.size();
  while (!async && !removed.empty()) {
    DefinitionList first;
    first.splice(first.end(), removed, removed.begin());
    if (!unregister(std::move(first))) continue;
    const Result<void> waited = co_await synchronize(request);
    if (!waited) break;
  }
  unregister(std::move(removed));
  if (met_busy_event) co_return Error{EBUSY, {}};
  co_return Result<void>();
}

Job<Result<void>> Arming::remove_in_parts(Request& request, std::vector<Definition*> definitions) {
  std::vector<std::weak_ptr<Definition>> left;
  left.reserve(definitions.size());
  for (Definition* definition : definitions) left.push_back(definition->weak_from_this());
  std::vector<Definition*> part;
  for (std::size_t index = 0; index < left.size(); ++index) {
    // Another request may have removed it meanwhile. If not, the registry keeps it.
    const auto definition = left[index].lock();
    if (definition && definition->registered()) part.push_back(definition.get());
    if (!ends_a_part(index) && index + 1 < left.size()) continue;
    UTRACEFS_JOB_TRY(co_await remove(request, std::exchange(part, {})));
    co_await let_others_in(request);
  }
  co_return Result<void>();
}

void Arming::remove_now(std::span<Definition* const> definitions) {
  unregister(model_.remove(definitions));
}

Job<Result<void>> Arming::remove_all(Request& request, std::optional<Event::Kind> kind,
                                     const Owner* owner) {
  std::vector<Definition*> chosen;
  for (const auto& definition : model_.registry().definitions()) {
    const Event& event = definition->event();
    if (definition->owner != owner || kind.value_or(event.kind()) != event.kind()) continue;
    if (event.busy()) return finished(Error{EBUSY, {}});
    chosen.push_back(definition.get());
  }
  return remove(request, std::move(chosen));
}

bool Arming::unregister(DefinitionList definitions) {
  std::vector<probes::ProbeId> probes;
  probes.reserve(definitions.size());
  for (const auto& each : definitions) {
    ProbeDefinition* definition = ProbeDefinition::of(each.get());
    if (definition == nullptr) continue;
    definition->arming.state = State::kDisarmed;
    ++definition->arming.disarmings;
    probes.push_back(definition->probe);
  }
  if (probes.empty()) return false;
  engine_.unregister_batch(probes, [definitions = std::move(definitions)]() mutable {
    rcu::retire(std::make_unique<DefinitionList>(std::move(definitions)));
  });
  return true;
}

Job<Result<void>> Arming::synchronize(Request& request) {
  const Latch done;
  engine_.synchronize(done.setter());
  return request.wait(done);
}

void Arming::count_misses(Event& event) {
  event.misses = 0;
  for_each_probe(event, [&](const ProbeDefinition& definition) {
    event.misses += engine_.misses(definition.probe);
  });
}

}  // namespace utracefs::fs
