#include "probes/agent/thread.h"

#include <sys/prctl.h>

#include <csignal>

#include "probes/agent/calls.h"
#include "probes/agent/ring.h"
#include "probes/agent/session.h"

// Where glibc 2.35 and later keep each thread's `struct rseq`.
extern "C"
    [[gnu::weak, gnu::visibility("default")]] const std::ptrdiff_t rseq_offset asm("__rseq_offset");

namespace utracefs::agent {
namespace {

constexpr std::int32_t kNoRseqCpu = -1;

std::int32_t recorded_tid() {
  return *reinterpret_cast<const std::int32_t*>(machine::thread_block() + machine::kThreadBlockTid);
}

std::int32_t ask_tid() {
  return process.may_call_kernel() ? static_cast<std::int32_t>(system_call(SYS_gettid))
                                   : recorded_tid();
}

/// A slot whose owner had this thread's control block is a dead thread's. Taking it over keeps
/// short-lived threads from using up slots faster than the engine frees them.
ThreadSlot* claim_slot(std::uint64_t self) {
  Data& data = *process.data;
  std::uint32_t used = data.slots_used.load();
  for (std::uint32_t i = 0; i < used && i < kMaxThreads; ++i) {
    std::uint64_t owner = data.owners[i].load(std::memory_order_relaxed);
    if ((owner ^ self) >> Owner::kTidBits == 0 &&
        data.owners[i].compare_exchange_strong(owner, self)) {
      return &data.slots[i];
    }
  }
  for (std::uint32_t i = 0; i < kMaxThreads; ++i) {
    std::uint64_t owner = data.owners[i].load(std::memory_order_relaxed);
    if (owner != Owner::kFree || !data.owners[i].compare_exchange_strong(owner, self)) continue;
    while (used <= i && !data.slots_used.compare_exchange_weak(used, i + 1)) {
    }
    return &data.slots[i];
  }
  return nullptr;
}

bool join(Thread& thread, std::uint32_t session) {
  // A vfork child must not own the slot, which would be freed when it exits.
  thread.tid = thread.vfork_checks != 0 ? recorded_tid() : ask_tid();
  ThreadSlot* const slot = claim_slot(Owner::of(machine::thread_block(), thread.tid));
  if (slot == nullptr || !start_ring(*slot)) return false;
  if (slot->sequence.load(std::memory_order_relaxed) % 2 != 0) machine::increment(slot->sequence);

  thread.slot = slot;
  thread.stack = find_own_stack();
  thread.rseq_cpu = &rseq_offset == nullptr
                        ? &kNoRseqCpu
                        : reinterpret_cast<const std::int32_t*>(machine::thread_block() +
                                                                rseq_offset + sizeof(std::int32_t));
  thread.announced_tid = 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread.session = session;
  return true;
}

/// Tells the engine who is running, if that has changed. Returns whether it now knows.
bool announce(Thread& thread) {
  const std::int32_t tid = thread.vfork_checks != 0 ? ask_tid() : thread.tid;
  const bool borrowed = tid != thread.tid;
  if (thread.vfork_checks != 0 && !borrowed) {
    const bool child_is_done = thread.announced_tid != 0 && thread.announced_tid != tid;
    thread.vfork_checks = child_is_done ? 0 : thread.vfork_checks - 1;
  }
  if (tid == thread.announced_tid) return true;

  constexpr std::uint32_t kSize = sizeof(RecordHeader) + sizeof(Identity);
  RecordHeader* const header = reserve(*thread.slot, kSize);
  if (header == nullptr) return false;
  *header = {RecordHeader::kIdentity, kSize, 0, 0};
  auto* identity = reinterpret_cast<Identity*>(header + 1);
  identity->tid = tid;
  identity->borrowed = borrowed ? 1 : 0;
  read_thread_name(thread, identity->name);
  commit(*thread.slot, header, kSize);
  thread.announced_tid = tid;
  return true;
}

}  // namespace

constinit thread_local Thread this_thread;

Span find_own_stack() {
  // glibc puts a thread's control block at the top of its stack, and notes the stack in it.
  const std::uint64_t block = machine::thread_block();
  for (std::size_t at = machine::kThreadBlockStackFirst; at <= machine::kThreadBlockStackLast;
       at += 8) {
    const auto* pair = reinterpret_cast<const std::uint64_t*>(block + at);
    const Span stack{pair[0], pair[0] + pair[1]};
    if (stack.begin != 0 && stack.contains(block) && stack.end - block <= 2 * kPageSize) {
      return {stack.begin, block};
    }
  }
  return process.control->main_stack;
}

void read_thread_name(const Thread& thread, char (&name)[kNameSize]) {
  if (!process.may_call_kernel() || system_call(SYS_prctl, PR_GET_NAME, name) != 0) {
    machine::copy_bytes(name, thread.slot->name, kNameSize);
  }
  name[kNameSize - 1] = '\0';
}

/// Whether a signal handler has left the thread's last section by longjmp or by a throw.
bool Section::was_abandoned(const Thread& thread, const HitFrame& frame) {
  const auto outer = reinterpret_cast<std::uint64_t>(thread.frame);
  const auto here = reinterpret_cast<std::uint64_t>(&frame);
  if (!thread.stack.contains(outer) || !thread.stack.contains(here)) return false;
  if (thread.frame->marker != kMarker) return true;
  if (here < outer || !process.may_call_kernel()) return false;
  // An alternate signal stack may lie inside the thread's own, above the interrupted handler.
  stack_t alternate{};
  return system_call(SYS_sigaltstack, nullptr, &alternate) == 0 &&
         (alternate.ss_flags & SS_ONSTACK) == 0;
}

Section::State Section::enter_slowly(Thread& thread, HitFrame& frame) {
  if (gate.session.load() == kGateWiped) rejoin_after_fork();
  const std::uint32_t session = gate.session.load(std::memory_order_acquire);
  if (session <= kGateClosed) return State::kOff;

  const bool is_new = thread.session != session;
  if (is_new) {
    bool joined = false;
    if (!thread.joining) {
      const SignalsBlocked blocked;  // a hit in a signal handler would find no slot
      thread.joining = true;
      std::atomic_signal_fence(std::memory_order_seq_cst);
      joined = thread.session == session || join(thread, session);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      thread.joining = false;
    }
    if (!joined) {
      process.data->dropped_without_slot.fetch_add(1, std::memory_order_relaxed);
      return State::kOff;
    }
  }
  if (is_inside(thread)) {
    if (!was_abandoned(thread, frame)) return State::kNested;
    machine::increment(thread.slot->sequence);
  }
  if (enter(thread, frame, session) != State::kEntered) return State::kOff;
  if (process.needs_fence) std::atomic_thread_fence(std::memory_order_seq_cst);

  if (is_new) release_all_calls(thread);
  if (announce(thread) && thread.vfork_checks == 0 && !process.needs_fence) {
    thread.ready_session = session;
  }
  return State::kEntered;
}

}  // namespace utracefs::agent
