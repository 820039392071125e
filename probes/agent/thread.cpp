#include "probes/agent/thread.h"

#include <sys/prctl.h>

#include <csignal>
#include <ctime>
#include <optional>

#include "probes/agent/calls.h"
#include "probes/agent/guests.h"
#include "probes/agent/permissions.h"
#include "probes/agent/ring.h"
#include "probes/agent/session.h"
#include "probes/agent/watched_memory.h"
#include "probes/libc/thread_block.h"

namespace utracefs::agent {
namespace {

constexpr std::int32_t kNoRseqCpu = -1;

std::int32_t ask_tid() {
  const long tid = handler_call(HandlerCall::kThreadId);
  return failed(tid) ? libc::ThreadBlock(machine::thread_block()).tid()
                     : static_cast<std::int32_t>(tid);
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
  auto name = reinterpret_cast<std::uint64_t>(&thread);
  const volatile std::int32_t* cpu = nullptr;
  if (!thread.is_guest) {
    const libc::ThreadBlock block(machine::thread_block());
    name = block.address();
    cpu = block.cpu();
    // A vfork child must not own the slot, which would be freed when it exits.
    thread.tid = thread.vfork_checks != 0 ? block.tid() : ask_tid();
    thread.stack = stack_of(block.address());
    thread.watched_stack = watch_stack(thread.stack);
  }
  ThreadSlot* const slot = claim_slot(Owner::of(name, thread.tid));
  if (slot == nullptr || !start_ring(*slot)) return false;
  if (slot->sequence.load(std::memory_order_relaxed) % 2 != 0) machine::increment(slot->sequence);

  thread.slot = slot;
  thread.rseq_cpu = cpu != nullptr ? cpu : &kNoRseqCpu;
  thread.announced_tid = 0;
  if (gate.last_session != session) gate.last_session = session;
  __atomic_store_n(&thread.session, session, __ATOMIC_RELEASE);
  return true;
}

bool join_once(Thread& thread, std::uint32_t session) {
  std::optional<SignalsBlocked> blocked;  // a hit in a signal handler would find no slot
  if (!is_ahead_of_hooks()) blocked.emplace();
  if (__atomic_exchange_n(&thread.joining, true, __ATOMIC_ACQUIRE)) return false;
  const bool joined = thread.session == session || join(thread, session);
  __atomic_store_n(&thread.joining, false, __ATOMIC_RELEASE);
  return joined;
}

/// The engine can translate an id from another pid namespace only while its task lives.
void wait_for_translation(ThreadSlot& slot) {
  constexpr int kMostNaps = 50;
  const timespec nap{0, 10'000'000};
  std::atomic<std::uint32_t>& is_away = process.data->guard.drain_is_away;
  for (int naps = 0; slot.untranslated.load() != 0; ++naps) {
    if (naps == kMostNaps) is_away = 1;
    if (is_away != 0 || !process.engine_lives() ||
        handler_call(HandlerCall::kFutex, &slot.untranslated, FUTEX_WAIT, 1, &nap) == -ENOSYS) {
      return report_shortfall(GuardReport::kIdUntranslated);
    }
  }
}

/// Tells the engine who is running, if that has changed. Returns whether it now knows.
bool announce(Thread& thread) {
  std::int32_t tid = thread.vfork_checks != 0 ? ask_tid() : thread.tid;
  const bool borrowed = tid != thread.tid;
  if (borrowed) tid |= Owner::kOtherProcess;
  if (thread.vfork_checks != 0 && !borrowed) {
    const bool child_is_done = thread.announced_tid != 0 && thread.announced_tid != tid;
    thread.vfork_checks = child_is_done ? 0 : thread.vfork_checks - 1;
  }
  if (tid == thread.announced_tid) return true;
  thread.tally = {};  // its counts are those of the task that was announced before

  constexpr std::uint32_t kSize = sizeof(RecordHeader) + sizeof(Identity);
  RecordHeader* const header = reserve(*thread.slot, kSize);
  if (header == nullptr) return false;
  *header = {RecordHeader::kIdentity, kSize, 0, 0};
  const bool nested = borrowed && handler_call(HandlerCall::kParentId) == 0;
  const bool is_first_thread = !borrowed && handler_call(HandlerCall::kProcessId) == tid;
  const bool waits = nested || (process.guard().in_own_pid_namespace != 0 && !is_first_thread);
  auto* identity = reinterpret_cast<Identity*>(header + 1);
  identity->tid = tid;
  identity->nested = nested ? 1 : 0;
  read_thread_name(thread, identity->name);
  if (waits) thread.slot->untranslated = 1;
  commit(*thread.slot, header, kSize);
  thread.announced_tid = tid;
  if (waits) wait_for_translation(*thread.slot);
  return true;
}

/// The setting is each thread's own, and new threads inherit it.
bool may_read_tsc(Thread& thread) {
  if (process.control->use_tsc == 0 || (process.hazards & kForbidsCalls) != 0 ||
      is_ahead_of_hooks()) {
    return false;
  }
  const std::uint64_t lapse = process.last_lapse;
  if (thread.tsc == Thread::Tsc::kUnknown ||
      (thread.tsc == Thread::Tsc::kAllowed && thread.tsc_lapse != lapse)) {
    int setting = process.tsc_in_doubt ? PR_TSC_SIGSEGV : PR_TSC_ENABLE;
    handler_call(HandlerCall::kThreadSettings, PR_GET_TSC, &setting);
    thread.tsc = setting == PR_TSC_ENABLE ? Thread::Tsc::kAllowed : Thread::Tsc::kForbidden;
    thread.tsc_lapse = lapse;
  }
  return thread.tsc == Thread::Tsc::kAllowed;
}

/// `state` is the gate's from before anything was looked at, so a change since then undoes this.
void make_ready(Thread& thread, std::int64_t state) {
  auto epoch = static_cast<std::uint32_t>(static_cast<std::uint64_t>(state) >> 32);
  if (state >= 0) gate.epoch.compare_exchange_strong(epoch, epoch | Gate::kQuick);
  thread.ready = state | std::int64_t{1} << 63;
}

}  // namespace

[[gnu::used]] constinit thread_local Thread this_thread;

void read_thread_name(const Thread& thread, char (&name)[kNameSize]) {
  if (handler_call(HandlerCall::kThreadSettings, PR_GET_NAME, name) != 0) {
    machine::copy_bytes(name, thread.slot->name, kNameSize);
  }
  name[kNameSize - 1] = '\0';
}

/// Whether a signal handler has left the thread's last section by longjmp or by a throw.
bool Section::was_abandoned(const Thread& thread, const HitFrame& frame) {
  const auto outer = reinterpret_cast<std::uint64_t>(thread.frame);
  const auto here = reinterpret_cast<std::uint64_t>(&frame);
  if (!thread.stack.contains(outer) || !thread.stack.contains(here)) return false;
  // The section may be that of a guest which cannot be told from this thread.
  if (may_have_guests() && failed(handler_call(HandlerCall::kThreadId))) return false;
  if (thread.frame->marker != kMarker) return true;
  // An alternate signal stack may lie inside the thread's own, above the interrupted handler.
  stack_t alternate{};
  return here >= outer && handler_call(HandlerCall::kAlternateStack, nullptr, &alternate) == 0 &&
         (alternate.ss_flags & SS_ONSTACK) == 0;
}

/// Like enter(), for a Thread that two tasks may be using at once.
Section::State Section::enter_exclusively(Thread& thread, HitFrame& frame, std::uint32_t session) {
  std::uint64_t even = thread.slot->sequence.load(std::memory_order_relaxed) & ~std::uint64_t{1};
  if (!thread.slot->sequence.compare_exchange_strong(even, even + 1)) return State::kNested;
  frame.marker = kMarker;
  thread.frame = &frame;
  if (gate.session.load() == session) return State::kEntered;
  thread.frame = nullptr;
  thread.slot->sequence.fetch_add(1);
  return State::kOff;
}

Section::State Section::enter_slowly(Thread*& found, HitFrame& frame) {
  if (gate.session.load() == kGateWiped && has_thread_storage()) rejoin_after_fork();
  const std::int64_t state = gate.state();
  const auto session = static_cast<std::uint32_t>(state);
  if (session <= kGateClosed) return State::kOff;
  const bool is_ahead = is_ahead_of_hooks();  // first, since the engine ends that after a lapse
  heed_engine();

  found = identify_thread(frame);
  const bool is_new = found != nullptr && found->session != session;
  if (found == nullptr || (is_new && !join_once(*found, session))) {
    if (found == nullptr) report_shortfall(GuardReport::kTaskUnknown);
    process.data->dropped_without_slot.fetch_add(1, std::memory_order_relaxed);
    return State::kOff;
  }
  Thread& thread = *found;
  if (is_inside(thread)) {
    if (!was_abandoned(thread, frame)) return State::kNested;
    if (thread.watched_stack != nullptr) thread.watched_stack->reading = 0;
    machine::increment(thread.slot->sequence);
  }
  const bool is_plain = !may_have_guests() && !process.needs_fence;
  const State entered =
      is_plain ? enter(thread, frame, session) : enter_exclusively(thread, frame, session);
  if (entered != State::kEntered) return entered;

  if (is_new) release_all_calls(thread);
  thread.may_read_tsc = !is_ahead && may_read_tsc(thread);
  const bool has_clock = thread.may_read_tsc || (process.control->use_tsc == 0 && !is_ahead);
  if (announce(thread) && thread.vfork_checks == 0 && is_plain && has_clock) {
    make_ready(thread, state);
  }
  return State::kEntered;
}

}  // namespace utracefs::agent
