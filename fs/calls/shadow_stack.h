#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

namespace utracefs::fs {

/// A call that has been entered and has not yet ended.
struct OpenCall {
  std::uint64_t function = 0;  ///< Its address in the SymbolMap.
  std::uint64_t slot = 0;      ///< Where on the stack its return address is.
  std::uint64_t start = 0;
  std::uint64_t in_callees = 0;  ///< The time of the calls that it has made and that have ended.
  std::uint64_t note = 0;        ///< The observer's.
  bool is_abandoned = false;
};

enum class CallEnd : std::uint8_t {
  kReturned,
  kUnwound,     ///< An exception or a longjmp has passed through it.
  kUnfinished,  ///< Its thread has ended, or it is no longer traced.
  kUnfollowed,  ///< Its return cannot be seen, so it ends as it starts.
};

/// The open calls of one thread, worked out from what the probes saw.
///
/// A return ends only the call of the same function at the same slot. A higher slot alone ends
/// nothing, since it may be on another stack: a signal handler's, or a coroutine's. It does once an
/// exception or a longjmp is known to be under way. Times must not go back.
class ShadowStack {
 public:
  /// Deeper calls are kUnfollowed.
  static constexpr std::size_t kMaxDepth = 65536;

  class Observer {
   public:
    /// `stack` does not yet have `call`. Its top() is the caller.
    virtual void on_open(const ShadowStack& stack, OpenCall& call) = 0;
    /// `stack` no longer has `call`.
    virtual void on_close(const ShadowStack& stack, const OpenCall& call, std::uint64_t time,
                          CallEnd end) = 0;

   protected:
    ~Observer() = default;
  };

  struct Entry {
    std::uint64_t function = 0;
    std::uint64_t slot = 0;
    std::uint64_t time = 0;
    bool is_followed = true;
    bool is_tail_call = false;  ///< It shares its slot with the followed call that jumped to it.
  };

  explicit ShadowStack(Observer& observer) : observer_(observer) {}

  /// Null if no call is open.
  const OpenCall* top() const { return calls_.empty() ? nullptr : &calls_.back(); }
  /// When a call last opened or closed. An observer sees the one before the present change.
  std::uint64_t last_change() const { return last_change_; }

  void enter(const Entry& entry);
  /// Returns false if the entry was not seen.
  bool leave(std::uint64_t function, std::uint64_t slot, std::uint64_t time);

  void begin_throw(std::uint64_t time) { unwinding_ = {time, Unwinding::kThrow}; }
  /// The function that caught the exception makes a call, at `slot`.
  void end_throw(std::uint64_t slot, std::uint64_t time);
  /// setjmp has been called at `slot`.
  void set_jump(std::uint64_t buffer, std::uint64_t slot);
  void long_jump(std::uint64_t buffer, std::uint64_t time);

  /// The returns of the functions that `is_gone` picks will not be seen. Their open calls end now,
  /// or as soon as their callees have.
  template <typename Predicate>
  void abandon(Predicate is_gone, std::uint64_t time) {
    for (OpenCall& call : calls_) call.is_abandoned = call.is_abandoned || is_gone(call.function);
    close_abandoned(time);
  }
  /// Ends every open call.
  void finish(std::uint64_t time) { close_from(0, time, CallEnd::kUnfinished); }
  /// Hits were lost, so any open call may have ended and been replaced. Drops them without a word.
  void forget();

 private:
  struct Unwinding {
    enum Kind : std::uint8_t { kThrow, kJump };
    std::uint64_t since;
    Kind kind;
  };

  void close_dead_calls(const Entry& entry);
  /// The index of the outermost call that a call at `slot` has left behind.
  std::size_t first_left_behind(std::uint64_t slot) const;
  /// The innermost call at `slot`, of `function` if that is given.
  std::optional<std::size_t> find(std::uint64_t slot, std::optional<std::uint64_t> function) const;
  void close_from(std::size_t index, std::uint64_t time, CallEnd end);
  void close_top(std::uint64_t time, CallEnd end);
  void close_abandoned(std::uint64_t time);

  Observer& observer_;
  std::vector<OpenCall> calls_;
  /// The indexes of calls whose slot is above their caller's. Between them, slots only go down.
  std::vector<std::size_t> switches_;
  std::optional<Unwinding> unwinding_;
  std::unordered_map<std::uint64_t, std::uint64_t> jump_slots_;  ///< By jmp_buf.
  std::uint64_t last_change_ = 0;
};

}  // namespace utracefs::fs
