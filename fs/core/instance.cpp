#include "fs/core/instance.h"

#include <algorithm>
#include <utility>

#include "fs/core/tracer.h"

namespace utracefs::fs {

Instance::Instance(Tracer& tracer, std::string name)
    : cpus(probes::cpu_count(), 1),
      tracer_(tracer),
      name_(std::move(name)),
      buffer_(probes::cpu_count()) {
  file(Builtin::kPrint).set_enabled(true);
}

EventFile& Instance::file(Event& event) {
  if (EventFile* file = find_file(event)) return *file;
  const Tracer::Lock lock(tracer_);
  return *event.files_.emplace_back(std::make_unique<EventFile>(*this, event));
}

EventFile& Instance::file(Builtin event) {
  return file(*tracer_.registry().find(static_cast<std::uint16_t>(event)));
}

EventFile* Instance::find_file(const Event& event) const {
  for (const auto& file : event.files_) {
    if (&file->instance() == this) return file.get();
  }
  return nullptr;
}

template <typename Visit>
void Instance::for_each_file(Visit visit) {
  for (const auto& [name, group] : tracer_.registry().groups()) {
    for (const Event* event : group.events) {
      if (EventFile* file = find_file(*event)) visit(*file);
    }
  }
}

void Instance::drop_hooks() {
  for_each_file([](EventFile& file) { file.hook.reset(); });
}

void Instance::drop_files() {
  for_each_file([this](EventFile& file) {
    tracer_.note_change(file.event());
    std::erase_if(file.event().files_, [&](const auto& other) { return other.get() == &file; });
  });
}

void Instance::set_option(bool Options::* option, bool value) {
  const bool recorded_stacks = records_stacks();
  options_.*option = value;
  if (records_stacks() == recorded_stacks) return;
  for_each_file([this](const EventFile& file) {
    if (file.active()) tracer_.note_change(file.event());
  });
}

void Instance::write(const Record& record) {
  if (!is_recording(record.cpu)) return;
  store(record, record.bytes);
  if (record.stack.empty()) return;
  if (options_.stack_trace) store_stack(record, Builtin::kKernelStack);
  if (options_.user_stack_trace) store_stack(record, Builtin::kUserStack);
}

void Instance::write_stack(const Record& record) {
  if (is_recording(record.cpu)) store_stack(record, Builtin::kKernelStack);
}

void Instance::store(const Record& record, std::span<const std::uint8_t> bytes) {
  buffer_[record.cpu].append(clock_.stamp(record.time), bytes, when_full());
}

void Instance::store_stack(const Record& record, Builtin kind) {
  const TaskTable::Entry* task = tracer_.tasks().find(record.tid());
  make_stack_record(kind, record, task == nullptr ? 0 : task->pid, stack_record_);
  store(record, stack_record_);
}

Result<void> Instance::resize(CpuChoice cpu, std::size_t kilobytes) {
  std::size_t growth = 0;
  for (std::uint32_t index = 0; index < cpus.size(); ++index) {
    if (cpu.value_or(index) != index) continue;
    const std::size_t wanted = std::min(kilobytes, Tracer::buffer_limit_kilobytes() + 1);
    growth += wanted - std::min(wanted, buffer_.kilobytes(index));
  }
  UTRACEFS_TRY(tracer_.check_buffer_growth(snapshot_ ? 2 * growth : growth));
  buffer_.resize(cpu, kilobytes);
  if (snapshot_) snapshot_->resize(cpu, kilobytes);
  return {};
}

void Instance::set_page_size(std::size_t page_size) {
  if (page_size == buffer_.page_size()) return;
  buffer_.set_page_size(page_size);
  if (snapshot_) snapshot_ = buffer_.blank();
}

std::size_t Instance::reserved_kilobytes() const {
  return buffer_.total_kilobytes() * (snapshot_ ? 2 : 1);
}

void Instance::forget_records() {
  buffer_.clear();
  if (snapshot_) snapshot_->clear();
  ++generation_;
}

Result<void> Instance::allocate_snapshot() {
  if (snapshot_) return {};
  UTRACEFS_TRY(tracer_.check_buffer_growth(reserved_kilobytes()));
  snapshot_ = buffer_.blank();
  return {};
}

void Instance::take_snapshot(CpuChoice cpu) {
  if (snapshot_) std::ranges::swap_ranges(buffer_.select(cpu), snapshot_->select(cpu));
}

Result<void> Instance::set_clock(std::string_view name) {
  UTRACEFS_TRY(clock_.select(name));
  forget_records();
  return {};
}

}  // namespace utracefs::fs
