#include "fs/core/recorder.h"

#include <algorithm>

#include "fs/core/tracer.h"
#include "fs/probe/probe_definition.h"

namespace utracefs::fs {

void Recorder::on_hits(std::span<const probes::Hit> hits) {
  const std::lock_guard lock(mutex_);
  const probes::SymbolMap& symbols = tracer_.symbols();
  const ProbeEvent* known_active = nullptr;
  for (const probes::Hit& hit : hits) {
    auto& definition = *static_cast<ProbeDefinition*>(hit.cookie);
    const ProbeEvent& event = definition.probe_event();
    if (&event != known_active && !event.active()) continue;
    known_active = &event;
    ++definition.hits;
    tracer_.tasks().keep(hit.task->tid, hit.task->pid, hit.task->name);

    stack_.clear();
    for (const probes::GlobalAddress frame : hit.stack) stack_.push_back(frame.value);
    const Record record = {event.make_record(hit, symbols, bytes_), hit.time, hit.cpu,
                           hit.task->name, stack_};
    for (const auto& file : event.files()) file->submit(record);
  }
  tracer_.wake_readers();
}

void Recorder::on_task(const probes::Task& task) {
  const std::lock_guard lock(mutex_);
  tracer_.tasks().remember(task.tid, task.pid, task.name);
  for (const auto& [name, instance] : tracer_.instances()) {
    if (instance->options().event_fork) instance->pids().inherit(task.creator, task.tid);
  }
}

void Recorder::on_dropped(void* cookie, std::uint32_t cpu, std::uint64_t count) {
  const std::lock_guard lock(mutex_);
  for (const auto& file : static_cast<ProbeDefinition*>(cookie)->event().files()) {
    Instance& instance = file->instance();
    if (file->enabled() && instance.is_recording(cpu)) instance.buffer()[cpu].count_dropped(count);
  }
}

}  // namespace utracefs::fs
