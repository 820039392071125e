#include "probes/agent/guests.h"

#include "probes/agent/permissions.h"
#include "probes/agent/watched_memory.h"
#include "probes/libc/thread_block.h"

namespace utracefs::agent {
namespace {

constexpr std::uint32_t kMaxGuests = 1024;

/// Each one's address stands in for a control block in Owner::of.
struct alignas(64) Guest {
  alignas(Thread) std::uint8_t state[sizeof(Thread)];

  Thread& thread() { return *reinterpret_cast<Thread*>(state); }
};

std::atomic<std::int32_t> guest_ids[kMaxGuests];
Guest guests[kMaxGuests];

bool may_have_foreign_storage() {
  return process.has_foreign_storage || (process.hazards & kSharesState) != 0;
}

/// The calling task's control block, or 0 if its thread pointer leads to none that can be read.
std::uint64_t readable_thread_block() {
  if (!may_have_foreign_storage()) return machine::thread_block();
  if (is_ahead_of_hooks()) return 0;
  const std::uint64_t block = machine::thread_pointer(process.hardware_capabilities,
                                                      [] { return process.may_call_kernel(); });
  const std::uint64_t size = libc::ThreadBlock(block).tid_address() + sizeof(std::int32_t) - block;
  const bool is_sound =
      ask_if_readable(block, size) == Readable::kYes && machine::thread_block() == block;
  return is_sound ? block : 0;
}

/// Goes by where the thread pointer leads, with no system call and no load from there.
bool may_be_libcs_thread(const HitFrame& frame) {
  if (!may_have_foreign_storage()) return true;
  const std::uint64_t block =
      machine::thread_pointer(process.hardware_capabilities, [] { return false; });
  if (is_known_thread_block(block)) return true;
  // Nothing is known of the threads from before an attach, but each has its block atop its stack.
  constexpr std::uint64_t kLargestStack = std::uint64_t{1} << 30;
  const bool may_be_older = process.last_lapse != 0 && block != 0 &&
                            (block - frame.sp() < kLargestStack || is_on_main_stack(frame.sp()));
  return may_be_older || !machine::can_read_thread_pointer(process.hardware_capabilities);
}

/// The engine frees a slot when its owner has exited.
bool has_lost_slot(const Thread& guest) {
  if (guest.session == Thread::kNoSession) return false;
  return guest.session != gate.session.load() ||
         process.data->owners[guest.slot - process.data->slots].load() !=
             Owner::of(reinterpret_cast<std::uint64_t>(&guest), guest.tid);
}

Thread* admit_guest(Thread& guest, std::int32_t tid) {
  const bool is_process = handler_call(HandlerCall::kProcessId) == tid;
  // In a pid namespace below its parent's, its id could be any other task's too.
  if (is_process && handler_call(HandlerCall::kParentId) == 0) return nullptr;
  guest = Thread();
  guest.is_guest = true;
  guest.tid = is_process ? tid | Owner::kOtherProcess : tid;
  return &guest;
}

Thread* find_guest(std::int32_t tid) {
  for (std::uint32_t step = 0; step < kMaxGuests; ++step) {
    const std::uint32_t i = (static_cast<std::uint32_t>(tid) + step) % kMaxGuests;
    if (guest_ids[i].load() != tid) continue;
    Thread& guest = guests[i].thread();
    return has_lost_slot(guest) ? admit_guest(guest, tid) : &guest;
  }
  const SignalsBlocked blocked;
  for (std::uint32_t step = 0; step < kMaxGuests; ++step) {
    constexpr std::int32_t kBeingAdmitted = -1;
    const std::uint32_t i = (static_cast<std::uint32_t>(tid) + step) % kMaxGuests;
    std::int32_t id = guest_ids[i].load();
    const bool is_free = id == 0 || (id > 0 && has_lost_slot(guests[i].thread()));
    if (!is_free || !guest_ids[i].compare_exchange_strong(id, kBeingAdmitted)) continue;
    Thread* const guest = admit_guest(guests[i].thread(), tid);
    guest_ids[i] = guest != nullptr ? tid : 0;
    return guest;
  }
  return nullptr;
}

}  // namespace

void expect_guest(GuestStorage storage) {
  if (storage == GuestStorage::kForeign) process.has_foreign_storage = true;
  gate.has_guests = true;
  gate.withdraw_quick_path();
}

bool has_thread_storage() { return !process.has_foreign_storage || readable_thread_block() != 0; }

Thread* identify_thread(const HitFrame& frame) {
  if (!may_have_guests()) return &own_thread();
  const long tid = handler_call(HandlerCall::kThreadId);
  if (failed(tid)) {
    if (process.has_foreign_storage || !may_be_libcs_thread(frame)) return nullptr;
    // If this is a guest after all, Section's lock keeps the ring whole.
    const bool is_at_home = stack_of(machine::thread_block()).contains(frame.sp());
    return is_at_home || !gate.has_guests ? &own_thread() : nullptr;
  }
  const std::uint64_t block = readable_thread_block();
  if (block != 0 && libc::ThreadBlock(block).tid() == tid) return &own_thread();
  return gate.is_open() ? find_guest(static_cast<std::int32_t>(tid)) : nullptr;
}

}  // namespace utracefs::agent
