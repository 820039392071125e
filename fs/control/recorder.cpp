#include "fs/control/recorder.h"

#include <bit>
#include <utility>

#include "fs/probe/probe_definition.h"
#include "probes/base/recent.h"

namespace utracefs::fs {
namespace {

/// Where a probe's hits go.
struct Route {
  const ProbeEvent* event;
  Instance* instance;  ///< Null if a filter or a trigger has to see them first.
};

const ProbeEvent& event_of(const probes::Hit& hit) {
  return static_cast<const ProbeDefinition*>(hit.cookie)->probe_event();
}

Route route_of(const probes::Hit& hit) {
  const ProbeEvent& event = event_of(hit);
  const auto& files = event.receivers();
  const bool is_plain = files.size() == 1 && files[0]->is_plain() && event.copies_data() &&
                        files[0]->instance().pids().admits(hit.task->tid);
  return {&event, is_plain ? &files[0]->instance() : nullptr};
}

[[gnu::always_inline]] inline void record_in_place(const probes::Hit& hit, Route route) {
  std::uint8_t* const record =
      route.instance->reserve(hit.cpu, hit.time, route.event->copied_size(hit));
  if (record != nullptr) route.event->copy_record(hit, record);
}

}  // namespace

inline void Recorder::submit(const probes::Hit& hit, const ProbeEvent& event) {
  std::size_t size = event.copied_size(hit);
  if (event.copies_data()) [[likely]] {
    event.copy_record(hit, bytes_.data());
  } else {
    size = event.convert_record(hit, model_.symbols(), bytes_);
  }
  Record record = {{bytes_.data(), size}, hit.time, hit.cpu, hit.task->name};
  if (!hit.stack.empty()) [[unlikely]] {
    stack_.clear();
    for (const probes::GlobalAddress frame : hit.stack) stack_.push_back(frame.value);
    record.stack = stack_;
  }
  for (EventFile* file : event.receivers()) file->submit(record);
}

void Recorder::on_hits(std::span<const probes::Hit> hits) {
  const DrainLock::Guard guard(model_.lock());
  const probes::Task* known_task = nullptr;
  Recent<Route> routes;       // They hold for that task.
  bool is_any_plain = false;  // Such a route holds only until a trigger may have run.
  for (const probes::Hit& hit : hits) {
    // The key's low bits must differ between definitions.
    const std::uint64_t key = std::rotr(reinterpret_cast<std::uint64_t>(hit.cookie), 6);
    const Route* route = hit.task == known_task ? routes.find(key) : nullptr;
    if (route == nullptr) {
      Tap* const tap = Tap::of(hit.cookie);
      if (tap == nullptr && event_of(hit).receivers().empty()) continue;
      if (std::exchange(known_task, hit.task) != hit.task) {
        model_.tasks().keep(hit.task->tid, hit.task->pid, hit.task->name);
        routes.clear();
      }
      if (tap != nullptr) {
        routes.clear();
        calls_.on_hit(*tap, hit);
        continue;
      }
      route = &routes.add(key, route_of(hit));
      is_any_plain |= route->instance != nullptr;
    }
    ++static_cast<ProbeDefinition*>(hit.cookie)->hits;
    if (route->instance != nullptr && hit.stack.empty()) {
      record_in_place(hit, *route);
    } else {
      submit(hit, *route->event);
      if (std::exchange(is_any_plain, false)) routes.clear();
    }
  }
  model_.announce_records();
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
