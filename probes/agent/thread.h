#pragma once

#include "probes/agent/process.h"
#include "probes/agent/tally_state.h"
#include "probes/arch/agent.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

struct WatchedArea;

/// The agent's state for one thread.
struct Thread {
  static constexpr std::uint32_t kNoSession = 0;
  static constexpr std::int64_t kNotReady = 0;
  enum class Tsc : std::uint8_t { kUnknown, kAllowed, kForbidden };

  /// Equals the gate's state while a hit needs no preparation.
  std::int64_t ready = kNotReady;
  std::uint32_t session = kNoSession;  ///< The one that `slot` belongs to.
  ThreadSlot* slot = nullptr;
  const HitFrame* frame = nullptr;  ///< Of the handler that is running.
  const volatile std::int32_t* rseq_cpu = nullptr;
  Tally tally;  ///< Assembly code reads the members up to here; see offsets.cpp.
  Span stack;
  WatchedArea* watched_stack = nullptr;  ///< Null if it may load nothing directly.
  std::uint64_t tsc_lapse = 0;           ///< Process::last_lapse when `tsc` was found out.
  std::int32_t tid = 0;                  ///< As in an Owner.
  std::int32_t announced_tid = 0;        ///< A vfork child's, while it borrows this state.
  std::uint8_t vfork_checks = 0;         ///< How many more hits must ask who they are.
  bool joining = false;
  bool is_guest = false;
  Tsc tsc = Tsc::kUnknown;
  bool may_read_tsc = false;  ///< At this hit.
  std::uint16_t evictions = 0;

  std::uint32_t cpu() const {
    const std::int32_t known = *rseq_cpu;
    return known >= 0 ? static_cast<std::uint32_t>(known) : machine::cpu_from_segment();
  }
  /// The next hit asks the kernel for the thread's id and name.
  void forget_identity() {
    announced_tid = 0;
    ready = kNotReady;
  }
  /// A vfork child may soon run with this state.
  void expect_vfork() {
    vfork_checks = 64;
    ready = kNotReady;
  }
};

extern constinit thread_local Thread this_thread asm("utracefs_this_thread");

/// `this_thread`, for code that a guest may run, which must not touch it unasked.
[[gnu::always_inline]] inline Thread& own_thread() {
  return *static_cast<Thread*>(machine::thread_state());
}

/// A handler's read-side critical section: no ProbeRecord that it sees is freed while it lasts.
/// It is also what tells a hit in a signal handler that another is in progress.
/// Do not declare one const, or gcc keeps it in memory.
class Section {
 public:
  static constexpr std::uint64_t kMarker = 0x2e9d5c17;
  enum class State : std::uint8_t { kEntered, kNested, kOff };

  /// Selects a section that calls nothing, and is kOff wherever the thread needs any preparation.
  struct IfReady {};

  [[gnu::always_inline]] Section(HitFrame& frame, IfReady /*tag*/) {
    const std::int64_t state = gate.state();
    if (state >= 0) [[unlikely]]
      return;
    thread_ = &own_thread();
    if (thread_->ready == state && !is_inside(*thread_)) [[likely]] {
      outer_ = thread_->frame;
      state_ = enter(*thread_, frame, static_cast<std::uint32_t>(state));
    }
  }
  /// Finds out whose hit it is.
  [[gnu::always_inline]] explicit Section(HitFrame& frame) : Section(frame, IfReady()) {
    if (state_ == State::kEntered) [[likely]]
      return;
    Thread* found = nullptr;
    state_ = enter_slowly(found, frame);
    thread_ = found;
    outer_ = nullptr;  // if there was one, it has been abandoned
  }
  [[gnu::always_inline]] ~Section() {
    if (state_ == State::kEntered) [[likely]] {
      machine::increment(thread_->slot->sequence);
      thread_->frame = outer_;
    }
  }
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;

  State state() const { return state_; }
  /// Once it has been entered.
  Thread& thread() const { return *thread_; }

 private:
  static bool is_inside(const Thread& thread) {
    return thread.slot->sequence.load(std::memory_order_relaxed) % 2 != 0;
  }

  [[gnu::always_inline]] static State enter(Thread& thread, HitFrame& frame,
                                            std::uint32_t session) {
    frame.marker = kMarker;
    thread.frame = &frame;
    // The engine's membarrier orders this store before the handler's loads.
    machine::increment(thread.slot->sequence);
    if (gate.session.load(std::memory_order_relaxed) == session) [[likely]]
      return State::kEntered;
    machine::increment(thread.slot->sequence);
    thread.frame = nullptr;
    return State::kOff;
  }

  static State enter_slowly(Thread*& found, HitFrame& frame);
  static State enter_exclusively(Thread& thread, HitFrame& frame, std::uint32_t session);
  static bool was_abandoned(const Thread& thread, const HitFrame& frame);

  Thread* thread_ = nullptr;
  const HitFrame* outer_ = nullptr;
  State state_ = State::kOff;
};

/// Writes the thread's name, as the kernel has it if it may be asked.
void read_thread_name(const Thread& thread, char (&name)[kNameSize]);

}  // namespace utracefs::agent

#pragma GCC visibility pop
