#include "fs/control/recorder.h"

#include <bit>
#include <utility>

#include "fs/probe/probe_definition.h"
#include "probes/base/recent.h"

namespace utracefs::fs {
namespace {

/// Where a probe's hits go, if no filter or trigger has to see them first.
struct Route {
  const ProbeEvent* event;
  Instance* instance;
};

[[gnu::always_inline]] inline void record_in_place(const probes::Hit& hit, Route route) {
  std::uint8_t* const record =
      route.instance->reserve(hit.cpu, hit.time, route.event->copied_size(hit));
  if (record != nullptr) route.event->copy_record(hit, record);
}

}  // namespace

void Recorder::on_hits(std::span<const probes::Hit> hits) {
  const DrainLock::Guard guard(model_.lock());
  const probes::Task* known_task = nullptr;
  Recent<Route> routes;  // They hold for that task, until a trigger may have run.
  const auto keep_task = [&](const probes::Task* task) {
    if (std::exchange(known_task, task) == task) return;
    model_.tasks().keep(task->tid, task->pid, task->name);
    routes.clear();
  };
  for (const probes::Hit& hit : hits) {
    // The key's low bits must differ between definitions.
    const std::uint64_t key = std::rotr(reinterpret_cast<std::uint64_t>(hit.cookie), 6);
    if (const Route* route = routes.find(key);
        route != nullptr && hit.task == known_task && hit.stack.empty()) {
      ++static_cast<ProbeDefinition*>(hit.cookie)->hits;
      record_in_place(hit, *route);
      continue;
    }
    if (Tap* const tap = Tap::of(hit.cookie)) {
      keep_task(hit.task);
      routes.clear();
      calls_.on_hit(*tap, hit);
      continue;
    }
    auto& definition = *static_cast<ProbeDefinition*>(hit.cookie);
    const ProbeEvent& event = definition.probe_event();
    const auto& files = event.receivers();
    if (files.empty()) continue;
    ++definition.hits;
    keep_task(hit.task);
    if (files.size() == 1 && files[0]->is_plain() && hit.stack.empty() && event.copies_data()) {
      Instance& instance = files[0]->instance();
      if (instance.pids().admits(hit.task->tid))
        record_in_place(hit, routes.add(key, {&event, &instance}));
    } else {
      routes.clear();
      submit(hit, event);
    }
  }
  model_.announce_records();
}

void Recorder::submit(const probes::Hit& hit, const ProbeEvent& event) {
  stack_.clear();
  for (const probes::GlobalAddress frame : hit.stack) stack_.push_back(frame.value);
  const Record record = {event.make_record(hit, model_.symbols(), bytes_), hit.time, hit.cpu,
                         hit.task->name, stack_};
  for (EventFile* file : event.receivers()) file->submit(record);
}

void Recorder::on_task(const probes::Task& task) {
  const DrainLock::Guard guard(model_.lock());
  model_.tasks().remember(task.tid, task.pid, task.name);
  for (const auto& [name, instance] : model_.instances()) {
    if (instance->options().event_fork) instance->pids().inherit(task.creator, task.tid);
    if (instance->options().function_fork)
      instance->function_pids().inherit(task.creator, task.tid);
  }
}

void Recorder::on_dropped(void* cookie, std::uint32_t cpu, std::uint64_t count) {
  const DrainLock::Guard guard(model_.lock());
  if (Tap* const tap = Tap::of(cookie)) return calls_.on_dropped(*tap, cpu, count);
  for (EventFile* file : static_cast<ProbeDefinition*>(cookie)->event().receivers()) {
    if (file->enabling().actual()) file->instance().count_dropped(cpu, count);
  }
}

void Recorder::on_gap(const probes::Task& task, std::uint64_t count) {
  const DrainLock::Guard guard(model_.lock());
  calls_.on_gap(task, count);
  model_.announce_records();
}

}  // namespace utracefs::fs
