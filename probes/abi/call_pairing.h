#pragma once

#include <algorithm>
#include <cstdint>

#include "probes/abi/landmark.h"

namespace utracefs::agent {

/// A call that has been entered and has not yet ended.
struct OpenCall {
  std::uint64_t function = 0;
  std::uint64_t slot = 0;  ///< Where on the stack its return address is.
  std::uint64_t start = 0;
  std::uint64_t in_callees = 0;  ///< The time of the calls that it has made and that have ended.
  std::uint64_t note = 0;        ///< For whoever hears of it.
  /// The index of the call that begins its run. Within a run slots only go down, and a call whose
  /// slot is above its caller's begins a new one.
  std::uint32_t run = 0;
  std::uint32_t is_abandoned = 0;
};

enum class CallEnd : std::uint8_t {
  kReturned,
  kUnwound,     ///< An exception or a longjmp has passed through it.
  kUnfinished,  ///< Its thread has ended, or it is no longer traced.
  kUnfollowed,  ///< Its return cannot be seen, so it ends as it starts.
};

struct CallEntry {
  std::uint64_t function = 0;
  std::uint64_t slot = 0;
  std::uint64_t time = 0;
  bool is_followed = true;
  bool is_tail_call = false;  ///< It shares its slot with the followed call that jumped to it.
};

/// What CallPairing knows of a thread, beside its open calls. It starts as zeros.
struct PairingState {
  enum class Unwinding : std::uint32_t { kNo, kThrow, kJump };
  struct JumpBuffer {
    std::uint64_t address;
    std::uint64_t slot;
  };
  static constexpr int kJumpBufferBits = 6;

  std::uint64_t last_change;
  std::uint64_t unwinding_since;
  Unwinding unwinding;
  std::uint32_t depth;
  /// A longjmp to a buffer that another has displaced is settled by the thread's next hit.
  JumpBuffer jump_buffers[1 << kJumpBufferBits];
};

/// Works out the open calls of one thread from what the probes saw, in the agent or in the daemon.
///
/// A return ends only the call of the same function at the same slot. A higher slot alone ends
/// nothing, since it may be on another stack: a signal handler's, or a coroutine's. It does once an
/// exception or a longjmp is known to be under way. No loop goes on for ever, whatever the state
/// and the calls hold.
///
/// `Thread` derives from this, and has:
///
///     PairingState& state();
///     OpenCall& call_at(std::uint32_t index);
///     bool make_room(std::uint32_t index);      for a call there
///     void opened(OpenCall& call);              top() is its caller
///     void closed(const OpenCall& call, std::uint64_t time, CallEnd end);    it has been removed
template <typename Thread>
class CallPairing {
 public:
  using Entry = CallEntry;
  /// Deeper calls are kUnfollowed.
  static constexpr std::uint32_t kMaxDepth = 65536;

  std::uint32_t depth() const { return std::min(self().state().depth, kMaxDepth); }
  /// Null if no call is open.
  const OpenCall* top() const { return depth() == 0 ? nullptr : &at(depth() - 1); }
  /// When a call last opened or closed. opened() and closed() see the one before the present.
  std::uint64_t last_change() const { return self().state().last_change; }

  [[gnu::always_inline]] void enter(const Entry& entry) {
    const OpenCall* caller = top();
    if (caller != nullptr && (entry.slot >= caller->slot || is_unwinding() || caller->run != 0)) {
      close_dead_calls(entry);
    }
    OpenCall call{entry.function, entry.slot, std::max(entry.time, last_change())};
    self().opened(call);
    self().state().last_change = call.start;
    if (!entry.is_followed || !resume(call)) [[unlikely]]
      self().closed(call, call.start, CallEnd::kUnfollowed);
  }

  /// Puts a call on top without a word. Returns false if there is no room.
  [[gnu::always_inline]] bool resume(OpenCall call) {
    const std::uint32_t index = depth();
    if (index == kMaxDepth || !self().make_room(index)) return false;
    call.run = index != 0 && call.slot <= at(index - 1).slot ? at(index - 1).run : index;
    at(index) = call;
    self().state().depth = index + 1;
    return true;
  }

  /// Returns false if the entry was not seen.
  [[gnu::always_inline]] bool leave(std::uint64_t function, std::uint64_t slot,
                                    std::uint64_t time) {
    const OpenCall* const call = top();
    if (call == nullptr || call->slot != slot || call->function != function || is_unwinding())
        [[unlikely]] {
      if (!unwind_to(function, slot, time)) return false;
    }
    close_top(time, CallEnd::kReturned);
    if (depth() != 0 && top()->is_abandoned != 0) [[unlikely]]
      close_from(depth(), time, CallEnd::kUnfinished);
    return true;
  }

  void begin_throw(std::uint64_t time) { set_unwinding(Unwinding::kThrow, time); }
  /// The function that caught the exception makes a call, at `slot`.
  void end_throw(std::uint64_t slot, std::uint64_t time) {
    set_unwinding(Unwinding::kNo);
    close_from(first_left_behind(slot), time, CallEnd::kUnwound);
  }
  /// setjmp has been called at `slot`.
  void set_jump(std::uint64_t buffer, std::uint64_t slot) { jump_buffer(buffer) = {buffer, slot}; }
  void long_jump(std::uint64_t buffer, std::uint64_t time) {
    if (jump_buffer(buffer).address != buffer) return set_unwinding(Unwinding::kJump, time);
    end_throw(jump_buffer(buffer).slot, time);
  }

  /// A landmark is called, with that first argument. If it is traced, that is a call of no length.
  void pass(Landmark landmark, Entry call, std::uint64_t argument, bool is_traced) {
    call.is_followed = false;
    call.is_tail_call = true;  // so that it never ends the call that has jumped to it
    if (landmark == Landmark::kCatch) end_throw(call.slot, call.time);
    if (is_traced) enter(call);
    if (landmark == Landmark::kThrow) begin_throw(call.time);
    if (landmark == Landmark::kSetJump) set_jump(argument, call.slot);
    if (landmark == Landmark::kLongJump) long_jump(argument, call.time);
    if (landmark == Landmark::kExit) finish(call.time);
  }

  /// The returns of the functions that `is_gone` picks will not be seen. Their calls end now, or as
  /// soon as their callees have.
  template <typename Predicate>
  void abandon(Predicate is_gone, std::uint64_t time) {
    for (std::uint32_t index = 0; index < depth(); ++index) {
      if (is_gone(at(index).function)) at(index).is_abandoned = 1;
    }
    close_from(depth(), time, CallEnd::kUnfinished);
  }
  /// The same, some time after the fact. `removed_at` says when a call's function was last removed.
  template <typename RemovedAt>
  void abandon_removed(RemovedAt removed_at) {
    for (std::uint32_t index = 0; index < depth(); ++index) {
      if (removed_at(at(index)) >= at(index).start) at(index).is_abandoned = 1;
    }
    while (depth() != 0 && top()->is_abandoned != 0) {
      close_top(removed_at(*top()), CallEnd::kUnfinished);
    }
  }
  /// Ends every open call.
  void finish(std::uint64_t time) { close_from(0, time, CallEnd::kUnfinished); }
  /// Hits were lost, so any open call may have ended and been replaced. Drops them without a word.
  void forget() {
    self().state().depth = 0;
    set_unwinding(Unwinding::kNo);
    for (PairingState::JumpBuffer& buffer : self().state().jump_buffers) buffer.address = 0;
  }

 private:
  using Unwinding = PairingState::Unwinding;
  static constexpr std::uint32_t kNone = ~0U;

  friend Thread;
  CallPairing() = default;

  Thread& self() const { return const_cast<Thread&>(static_cast<const Thread&>(*this)); }
  OpenCall& at(std::uint32_t index) const { return self().call_at(index); }
  std::uint32_t run_before(std::uint32_t end) const { return std::min(at(end - 1).run, end - 1); }

  bool is_unwinding() const { return self().state().unwinding != Unwinding::kNo; }
  void set_unwinding(Unwinding kind, std::uint64_t since = 0) {
    self().state().unwinding = kind;
    self().state().unwinding_since = since;
  }
  /// Destructors run one frame after another, but a jump is over at once.
  std::uint64_t unwound_at(std::uint64_t now) const {
    return self().state().unwinding == Unwinding::kJump ? self().state().unwinding_since : now;
  }
  PairingState::JumpBuffer& jump_buffer(std::uint64_t address) {
    constexpr int kShift = 64 - PairingState::kJumpBufferBits;
    return self().state().jump_buffers[address * 0x9e3779b97f4a7c15 >> kShift];
  }

  [[gnu::noinline]] void close_dead_calls(const Entry& entry) {
    if (is_unwinding()) {
      // A tail call leaves the calls at its own slot open.
      const std::uint32_t first = first_left_behind(entry.slot - (entry.is_tail_call ? 1 : 0));
      const std::uint64_t time = unwound_at(entry.time);
      if (self().state().unwinding == Unwinding::kJump && first < depth())
        set_unwinding(Unwinding::kNo);
      close_from(first, time, CallEnd::kUnwound);
    } else if (!entry.is_tail_call) {
      // This call has overwritten their return address, by whatever means they were left.
      for (std::uint32_t index = 0; (index = find(entry.slot, nullptr)) != kNone;) {
        close_from(index, entry.time, CallEnd::kUnwound);
      }
    }
  }

  /// Ends the callees of the call that returns, if that is known.
  [[gnu::noinline]] bool unwind_to(std::uint64_t function, std::uint64_t slot, std::uint64_t time) {
    const std::uint32_t index = find(slot, &function);
    if (index == kNone) return false;
    if (is_unwinding() && at(index).start < self().state().unwinding_since) {
      time = unwound_at(time);
      set_unwinding(Unwinding::kNo);
    }
    while (depth() > index + 1) close_top(time, CallEnd::kUnwound);
    return true;
  }

  /// The index of the outermost call that a call at `slot` has left behind.
  std::uint32_t first_left_behind(std::uint64_t slot) const {
    // The slot is taken to be on the stack whose calls are nearest to it.
    std::uint32_t nearest_begin = 0;
    std::uint32_t nearest_end = 0;
    std::uint64_t nearest = ~std::uint64_t{0};
    for (std::uint32_t end = depth(); end != 0;) {
      const std::uint32_t begin = run_before(end);
      const std::uint64_t within = std::min(std::max(slot, at(end - 1).slot), at(begin).slot);
      if (const std::uint64_t distance = std::max(slot, within) - std::min(slot, within);
          distance < nearest) {
        nearest = distance;
        nearest_begin = begin;
        nearest_end = end;
      }
      end = begin;
    }
    while (nearest_end > nearest_begin && at(nearest_end - 1).slot <= slot) --nearest_end;
    return nearest_end;
  }

  /// The innermost call at `slot`, of `function` if that is given.
  std::uint32_t find(std::uint64_t slot, const std::uint64_t* function) const {
    for (std::uint32_t end = depth(); end != 0;) {
      const std::uint32_t begin = run_before(end);
      if (slot > at(begin).slot) end = begin;
      for (; end > begin && at(end - 1).slot <= slot; --end) {
        const OpenCall& call = at(end - 1);
        if (call.slot == slot && (function == nullptr || call.function == *function))
          return end - 1;
      }
      end = begin;
    }
    return kNone;
  }

  /// Abandoned calls that this uncovers end too.
  [[gnu::noinline]] void close_from(std::uint32_t index, std::uint64_t time, CallEnd end) {
    while (depth() > index || (depth() != 0 && top()->is_abandoned != 0)) {
      close_top(time, depth() > index ? end : CallEnd::kUnfinished);
    }
  }

  [[gnu::always_inline]] void close_top(std::uint64_t time, CallEnd end) {
    const std::uint32_t index = depth() - 1;
    const OpenCall& call = at(index);
    self().state().depth = index;
    time = std::max(time, last_change());
    if (index != 0) at(index - 1).in_callees += time - call.start;
    self().closed(call, time, end);
    self().state().last_change = time;
  }
};

}  // namespace utracefs::agent
