#include "fs/core/tracer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "fs/core/recorder.h"
#include "probes/base/rcu.h"

namespace utracefs::fs {

Tracer::Lock::Lock(Tracer& tracer) : tracer_(tracer) {
  if (tracer.lock_depth_++ != 0) return;
  if (tracer.engine_) tracer.engine_->flush();
  tracer.mutex_.lock();
}

Tracer::Lock::~Lock() {
  if (--tracer_.lock_depth_ == 0) tracer_.mutex_.unlock();
}

Tracer::Tracer(Loop& loop) : loop_(loop), recorder_(std::make_unique<Recorder>(*this, mutex_)) {
  add_builtin_events(registry_);
  instances_.emplace("", std::make_shared<Instance>(*this, ""));
}

Result<std::unique_ptr<Tracer>> Tracer::create(Loop& loop) {
  std::unique_ptr<Tracer> tracer(new Tracer(loop));
  Result<std::unique_ptr<probes::Engine>> engine = probes::Engine::create(loop, *tracer->recorder_);
  UTRACEFS_TRY(engine);
  tracer->engine_ = *std::move(engine);
  tracer->symbols_ = &tracer->engine_->symbols();
  tracer->engine_->on_notice(
      [&log = tracer->top().error_log()](const std::string& message) { log.add(message); });
  return tracer;
}

Tracer::~Tracer() {
  engine_.reset();
  for (const auto& [name, instance] : instances_) instance->drop_hooks();
  for (const auto& [name, instance] : instances_) instance->drop_files();
  rcu::barrier();
}

Result<void> Tracer::add_instance(std::string_view name) {
  if (instances_.contains(name)) return Error{EEXIST, {}};
  if (instances_.size() > kMaxInstances) {
    top().error_log().add(
        fmt::format("There are too many instances: the limit is {}", kMaxInstances));
    return Error{ENOSPC, {}};
  }
  UTRACEFS_TRY(check_buffer_growth(TraceBuffer::kDefaultKilobytes * probes::cpu_count()));
  const Lock lock(*this);
  instances_.emplace(name, std::make_shared<Instance>(*this, std::string(name)));
  return {};
}

void Tracer::remove_instance(Instance& instance, Done done) {
  {
    const Lock lock(*this);
    instance.drop_hooks();
    instance.drop_files();
    instances_.erase(instances_.find(instance.name()));
  }
  apply(std::move(done));
}

std::size_t Tracer::buffer_limit_kilobytes() {
  return static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)) / 2 / 1024;
}

Result<void> Tracer::check_buffer_growth(std::size_t kilobytes) const {
  if (kilobytes == 0) return {};
  for (const auto& [name, instance] : instances_) kilobytes += instance->reserved_kilobytes();
  if (kilobytes <= buffer_limit_kilobytes()) return {};
  top().error_log().add(
      fmt::format("The buffers of all CPUs and instances may take at most {} KiB, half of memory",
                  buffer_limit_kilobytes()));
  return Error{ENOMEM, {}};
}

void Tracer::remove(std::span<Definition* const> definitions, Done done) {
  DefinitionList removed;
  {
    const Lock lock(*this);
    for (Definition* definition : definitions) {
      const Event& event = definition->event();
      if (event.busy()) break;
      if (event.definitions().size() == 1) forget_traces_of(event);
      registry_.remove(*definition, removed);
    }
  }
  if (removed.size() < definitions.size()) {
    done = [done = std::move(done)](const Result<void>&) { done(Error{EBUSY, {}}); };
  }
  arming_.retire(std::move(removed), std::move(done));
}

// Its id will be used again, so no buffer may keep a record of it.
void Tracer::forget_traces_of(const Event& event) {
  for (const auto& file : event.files()) {
    if (file->was_active()) file->instance().forget_records();
  }
  if (registry_.group(event.group())->events.size() > 1) return;
  for (const auto& [name, instance] : instances_) instance->group_filters.erase(event.group());
}

void Tracer::remove_all(std::optional<Event::Kind> kind, Done done, const Owner* owner) {
  std::vector<Definition*> chosen;
  for (const auto& definition : registry_.definitions()) {
    const Event& event = definition->event();
    if (definition->owner != owner || kind.value_or(event.kind()) != event.kind()) continue;
    if (event.busy()) {
      done(Error{EBUSY, {}});
      return;
    }
    chosen.push_back(definition.get());
  }
  remove(chosen, std::move(done));
}

std::uint64_t Tracer::misses(const Event& event) {
  engine_->flush();
  std::uint64_t total = 0;
  for (const Definition* definition : event.definitions()) {
    if (definition->probe) total += engine_->misses(*definition->probe);
  }
  return total;
}

void Tracer::wait_for_records(std::weak_ptr<Wake> wake) {
  std::erase_if(readers_, [waiting = wake.lock()](const std::weak_ptr<Wake>& other) {
    return other.expired() || other.lock() == waiting;
  });
  readers_.push_back(std::move(wake));
}

void Tracer::wake_readers() {
  if (readers_.empty()) return;
  loop_.post([readers = std::exchange(readers_, {})] {
    for (const auto& reader : readers) {
      if (const auto wake = reader.lock()) (*wake)();
    }
  });
}

}  // namespace utracefs::fs
