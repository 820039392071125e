#include "fs/control/recorder.h"

#include <utility>

#include "fs/probe/probe_definition.h"

namespace utracefs::fs {
namespace {

/// For hits that no filter or trigger has to see first. It takes the first of `hits`, and those
/// right after it that are of the same probe and thread, and returns how many that is.
[[gnu::always_inline]] inline std::size_t record_in_place(std::span<const probes::Hit> hits,
                                                          const ProbeEvent& event,
                                                          Instance& instance) {
  const void* const cookie = hits.front().cookie;
  const probes::Task* const task = hits.front().task;
  if (!instance.pids().admits(task->tid)) return 1;
  std::size_t count = 0;
  for (const probes::Hit& hit : hits) {
    if (hit.cookie != cookie || hit.task != task || !hit.stack.empty()) break;
    std::uint8_t* const record = instance.reserve(hit.cpu, hit.time, event.copied_size(hit));
    if (record != nullptr) event.copy_record(hit, record);
    ++count;
  }
  return count;
}

}  // namespace

void Recorder::on_hits(std::span<const probes::Hit> hits) {
  const DrainLock::Guard guard(model_.lock());
  const probes::Task* known_task = nullptr;
  const auto keep_task = [&](const probes::Task* task) {
    if (std::exchange(known_task, task) != task)
      model_.tasks().keep(task->tid, task->pid, task->name);
  };
  for (std::size_t taken = 0; !hits.empty(); hits = hits.subspan(taken)) {
    const probes::Hit& hit = hits.front();
    taken = 1;
    if (Tap* const tap = Tap::of(hit.cookie)) {
      keep_task(hit.task);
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
      taken = record_in_place(hits, event, files[0]->instance());
      definition.hits += taken - 1;
    } else {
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
