#pragma once

#include "probes/agent/process.h"
#include "probes/arch/agent.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

/// The agent's state for one thread.
struct Thread {
  static constexpr std::uint32_t kNoSession = 1;

  /// Equals the gate's while a hit needs no preparation.
  std::uint32_t ready_session = kNoSession;
  std::uint32_t session = kNoSession;  ///< The one that `slot` belongs to.
  ThreadSlot* slot = nullptr;
  const HitFrame* frame = nullptr;  ///< Of the handler that is running.
  const volatile std::int32_t* rseq_cpu = nullptr;
  Span stack;
  std::int32_t tid = 0;
  std::int32_t announced_tid = 0;  ///< A vfork child's, while it borrows this state.
  std::uint8_t vfork_checks = 0;   ///< How many more hits must ask who they are.
  bool joining = false;
  bool has_foreign_calls = false;  ///< Whether a Call in flight may be on another stack.

  std::uint32_t cpu() const {
    const std::int32_t known = *rseq_cpu;
    return known >= 0 ? static_cast<std::uint32_t>(known) : machine::cpu_from_segment();
  }
  /// The next hit asks the kernel for the thread's id and name.
  void forget_identity() {
    announced_tid = 0;
    ready_session = kNoSession;
  }
  /// A vfork child may soon run with this state.
  void expect_vfork() {
    vfork_checks = 64;
    ready_session = kNoSession;
  }
};

extern constinit thread_local Thread this_thread;

/// A handler's read-side critical section: no ProbeRecord that it sees is freed while it lasts.
/// It is also what tells a hit in a signal handler that another is in progress.
class Section {
 public:
  enum class State : std::uint8_t { kEntered, kNested, kOff };

  /// Selects a section that calls nothing, and is kOff wherever the thread needs any preparation.
  struct IfReady {};

  [[gnu::always_inline]] Section(Thread& thread, HitFrame& frame, IfReady /*tag*/)
      : thread_(thread), outer_(thread.frame) {
    const std::uint32_t session = gate.session.load(std::memory_order_acquire);
    if (thread.ready_session == session && !is_inside(thread)) [[likely]] {
      state_ = enter(thread, frame, session);
    }
  }
  [[gnu::always_inline]] Section(Thread& thread, HitFrame& frame)
      : Section(thread, frame, IfReady()) {
    if (state_ == State::kEntered) [[likely]]
      return;
    state_ = enter_slowly(thread, frame);
    if (state_ == State::kEntered) outer_ = nullptr;  // if there was one, it has been abandoned
  }
  [[gnu::always_inline]] ~Section() {
    if (state_ == State::kEntered) [[likely]] {
      machine::increment(thread_.slot->sequence);
      thread_.frame = outer_;
    }
  }
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;

  State state() const { return state_; }

 private:
  static constexpr std::uint64_t kMarker = 0x2e9d5c17;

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

  static State enter_slowly(Thread& thread, HitFrame& frame);
  static bool was_abandoned(const Thread& thread, const HitFrame& frame);

  Thread& thread_;
  const HitFrame* outer_;
  State state_ = State::kOff;
};

/// The stack that the calling thread was started on.
Span find_own_stack();

/// Writes the thread's name, as the kernel has it if it may be asked.
void read_thread_name(const Thread& thread, char (&name)[kNameSize]);

}  // namespace utracefs::agent

#pragma GCC visibility pop
