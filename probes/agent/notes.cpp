#include "probes/agent/notes.h"

#include <sys/prctl.h>

#include "probes/agent/process.h"
#include "probes/libc/thread_block.h"

namespace utracefs::agent {
namespace {

/// A build that runs one program a thousand times takes one slot.
bool is_noted(const Note& note) {
  for (std::size_t i = 0; i < Notes::kSlots; ++i) {
    if (notes->states[i].load() % Notes::kPhases >= Notes::kBeforeExec &&
        notes->slots[i].note == note) {
      return true;
    }
  }
  return false;
}

void sign(Notes::Slot& slot) {
  if (process.may_call_kernel()) {
    slot.pid = static_cast<std::int32_t>(system_call(SYS_getpid));
    slot.tid = static_cast<std::int32_t>(system_call(SYS_gettid));
    system_call(SYS_prctl, PR_GET_NAME, slot.thread_name);
  } else {
    slot.pid = libc::ThreadBlock(machine::thread_block()).tid();
  }
}

/// Returns the slot's state, which now has the value `written`, or null if no slot is free.
std::atomic<std::uint32_t>* fill_slot(const Note& note, Notes::Phase phase,
                                      std::uint32_t& written) {
  const std::uint32_t ticket = notes->tickets.fetch_add(Notes::kPhases);
  for (std::size_t i = 0; i < Notes::kSlots; ++i) {
    std::uint32_t free = Notes::kFree;
    if (!notes->states[i].compare_exchange_strong(free, ticket + Notes::kWriting)) continue;
    notes->slots[i] = {note, 0, 0, {}};
    sign(notes->slots[i]);
    written = ticket + phase;
    notes->states[i].store(written, std::memory_order_release);  // pairs with UntracedLog::collect
    return &notes->states[i];
  }
  notes->without_slot.fetch_add(1);
  return nullptr;
}

}  // namespace

constinit Notes* notes = nullptr;
constinit Note own_program{};

void leave_note(Obstacle obstacle, std::string_view file) {
  if (notes == nullptr) return;
  if (is_counted(obstacle)) notes->count.fetch_add(1);
  std::uint32_t written = 0;
  const Note note = Note::of(obstacle, file);
  if (!is_noted(note)) fill_slot(note, Notes::kReady, written);
}

ExecNote::ExecNote(Obstacle obstacle, std::string_view program) {
  notes->count.fetch_add(1);
  const Note note = Note::of(obstacle, program);
  if (is_noted(note)) return;
  state_ = fill_slot(note, Notes::kBeforeExec, written_);
  without_slot_ = state_ == nullptr;
}

ExecNote::~ExecNote() {
  notes->count.fetch_sub(1);
  if (without_slot_) notes->without_slot.fetch_sub(1);
  if (state_ != nullptr) state_->compare_exchange_strong(written_, Notes::kFree);
}

}  // namespace utracefs::agent
