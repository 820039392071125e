#include "fs/event/event_file.h"

#include "fs/core/tracer.h"

namespace utracefs::fs {

void EventFile::set_enabled(bool enabled) {
  // Enabling again counts as a change, so that this writer too waits until the probes are armed.
  const bool changes = !held() && (enabled || enabled_);
  enabled_ = enabled;
  if (changes) note_change();
}

void EventFile::hold() {
  ++holds_;
  note_change();
}

void EventFile::release() {
  --holds_;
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

bool EventFile::wants_stack() const { return stack_wants_ != 0 || instance_.records_stacks(); }

void EventFile::submit(const Record& record) {
  if (!active()) return;
  if (!instance_.pids().admits(record.tid()) && event_.kind() != Event::Kind::kBuiltin) return;
  if (hook) {
    hook->on_record(record);
  } else if (accepts(record)) {
    instance_.write(record);
  }
}

void EventFile::note_change() {
  was_active_ |= active();
  instance_.tracer().note_change(event_);
}

}  // namespace utracefs::fs
