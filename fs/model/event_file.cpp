#include "fs/model/event_file.h"

#include <utility>

#include "fs/model/model.h"

namespace utracefs::fs {

EventFile::EventFile(std::shared_ptr<Instance> instance, Event& event)
    : instance_(std::move(instance)),
      event_(event),
      enabling_(event.kind() == Event::Kind::kBuiltin),
      is_receiving_(enabling_.actual()) {}

void EventFile::set_enabled(bool enabled) {
  // Enabling again counts as a change, so that this writer too waits until the probes are armed.
  if (!enabled && !active()) return;
  enabling_.ask(enabled);
  was_active_ |= enabled;
  instance_->model_.note_change(*this, enabled);
}

void EventFile::hold() {
  instance_->model_.lock().assert_held();
  ++holds_;
  note_change();
}

void EventFile::release() {
  instance_->model_.lock().assert_held();
  --holds_;
  enabling_.catch_up();
  note_change();
}

void EventFile::want_stack() {
  ++stack_wants_;
  note_change();
}

void EventFile::unwant_stack() {
  --stack_wants_;
  note_change();
}

bool EventFile::wants_stack() const { return stack_wants_ != 0 || instance_->records_stacks(); }

void EventFile::share_tracing() { ++instance_->tracing_triggers_; }

void EventFile::unshare_tracing() {
  --instance_->tracing_triggers_;
  instance_->tracing().catch_up();
}

void EventFile::submit(const Record& record) {
  instance_->model_.lock().assert_held();
  if (!is_receiving_) return;
  if (!instance_->pids().admits(record.tid()) && event_.kind() != Event::Kind::kBuiltin) {
    const std::optional<pid_t> other = event_.other_thread(record);
    if (!other || !instance_->pids().admits(*other)) return;
  }
  if (hook) {
    hook->on_record(record);
  } else if (accepts(record)) {
    instance_->write(record);
  }
}

void EventFile::drop_hook() {
  instance_->model_.lock().assert_held();
  if (hook) hook->clear();
  hook.reset();
}

void EventFile::note_change() {
  was_active_ |= active();
  instance_->model_.note_change(*this, std::nullopt);
}

}  // namespace utracefs::fs
