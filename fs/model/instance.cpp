#include "fs/model/instance.h"

#include <algorithm>
#include <utility>

#include "fs/model/model.h"

namespace utracefs::fs {

Instance::Instance(Model& model, std::string name)
    : cpus(model.cpu_count(), 1),
      model_(model),
      name_(std::move(name)),
      buffer_(model.cpu_count()) {}

Registry& Instance::registry() const { return model_.registry(); }
const probes::SymbolMap& Instance::symbols() const { return model_.symbols(); }
TaskTable& Instance::tasks() const { return model_.tasks(); }

EventFile& Instance::file(Event& event) {
  model_.strand_.check();
  if (EventFile* file = find_file(event)) return *file;
  event.load_format();
  return *event.files_.emplace_back(std::make_shared<EventFile>(shared_from_this(), event));
}

EventFile& Instance::file(Builtin event) {
  return file(*registry().find(static_cast<std::uint16_t>(event)));
}

EventFile* Instance::find_file(const Event& event) const {
  for (const auto& file : event.files_) {
    if (&file->instance() == this) return file.get();
  }
  return nullptr;
}

template <typename Visit>
void Instance::for_each_file(Visit visit) {
  for (const auto& [name, group] : registry().groups()) {
    for (const Event* event : group.events) {
      if (EventFile* file = find_file(*event)) visit(*file);
    }
  }
}

template <typename Action>
void Instance::in_hit_order(Action action) {
  model_.in_hit_order([alive = shared_from_this(), action = std::move(action)] { action(); });
}

void Instance::drop_hooks() {
  for_each_file([](EventFile& file) { file.drop_hook(); });
}

bool Instance::is_kept_by_hook() {
  bool is_kept = false;
  for_each_file(
      [&](const EventFile& file) { is_kept |= file.hook && file.hook->keeps_instance(); });
  return is_kept;
}

void Instance::dismantle() {
  drop_hooks();
  for_each_file([](EventFile& file) {
    file.set_enabled(false);
    std::erase_if(file.event().files_,
                  [gone = &file](const auto& each) { return each.get() == gone; });
  });
  is_removed_ = true;
  tracing_.flip(false);
  buffer_ = buffer_.blank();
  snapshot_.reset();
}

void Instance::set_tracing_on(bool on) {
  tracing_.ask(on);
  in_hit_order([this, on] { tracing_.deliver(on); });
}

void Instance::set_tracer(TracerKind kind) {
  tracer_ = kind;
  forget_records_in_hit_order();
}

void Instance::pause() {
  ++pauses_asked_;
  in_hit_order([this] { ++pauses_; });
}

void Instance::resume() {
  --pauses_asked_;
  in_hit_order([this] { --pauses_; });
}

void Instance::free_buffers() {
  in_hit_order([this] { static_cast<void>(resize({}, 0)); });  // only growth can fail
}

void Instance::mark(Marker marker) {
  in_hit_order([this, marker = std::move(marker), ticket = marker_tickets_,
                text_file = file(Builtin::kPrint).shared_from_this()] {
    const Record record = {marker.bytes, marker.time, marker.cpu, marker.comm};
    if (!marker.comm.empty()) tasks().remember(record.tid(), marker.pid, marker.comm);
    if (record.event_id() == text_file->event().id()) {
      text_file->submit(record);
    } else {
      write(record);
    }
    model_.announce_records();
  });
}

void Instance::set_option(bool Options::* option, bool value) {
  model_.lock().assert_held();
  const bool recorded_stacks = records_stacks();
  options_.*option = value;
  if (records_stacks() == recorded_stacks) return;
  for_each_file([this](EventFile& file) {
    if (file.active()) model_.note_change(file, std::nullopt);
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
  const TaskTable::Entry* task = tasks().find(record.tid());
  make_stack_record(kind, record, task == nullptr ? 0 : task->pid, stack_record_);
  store(record, stack_record_);
}

Result<void> Instance::resize(CpuChoice cpu, std::size_t kilobytes) {
  std::size_t growth = 0;
  for (std::uint32_t index = 0; index < cpus.size(); ++index) {
    if (cpu.value_or(index) != index) continue;
    const std::size_t wanted = std::min(kilobytes, Model::buffer_limit_kilobytes() + 1);
    growth += wanted - std::min(wanted, buffer_.kilobytes(index));
  }
  UTRACEFS_TRY(model_.check_buffer_growth(snapshot_ ? 2 * growth : growth));
  buffer_.resize(cpu, kilobytes);
  if (snapshot_) snapshot_->resize(cpu, kilobytes);
  return {};
}

void Instance::set_page_size(std::size_t page_size) {
  model_.lock().assert_held();
  if (page_size == buffer_.page_size()) return;
  buffer_.set_page_size(page_size);
  if (snapshot_) snapshot_ = buffer_.blank();
}

std::size_t Instance::reserved_kilobytes() const {
  return buffer_.total_kilobytes() * (snapshot_ ? 2 : 1);
}

void Instance::clear_buffers() {
  buffer_.clear();
  if (snapshot_) snapshot_->clear();
}

void Instance::forget_records_in_hit_order() {
  ++generation_;
  ++clearings_asked_;
  in_hit_order([this] {
    clear_buffers();
    ++clearings_;
  });
}

void Instance::drop_stale_records() {
  model_.lock().assert_held();
  if (clearings_ != clearings_asked_) clear_buffers();
}

Result<void> Instance::allocate_snapshot() {
  if (snapshot_) return {};
  UTRACEFS_TRY(model_.check_buffer_growth(reserved_kilobytes()));
  snapshot_ = buffer_.blank();
  return {};
}

void Instance::take_snapshot(CpuChoice cpu) {
  if (!snapshot_) return;
  std::ranges::swap_ranges(buffer_.select(cpu), snapshot_->select(cpu));
  model_.announce_records();
}

Result<void> Instance::set_clock(std::string_view name) {
  model_.lock().assert_held();
  UTRACEFS_TRY(clock_.select(name));
  clear_buffers();
  ++generation_;
  return {};
}

}  // namespace utracefs::fs
