#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "probes/arch/thread.h"
#include "probes/base/memory_map.h"
#include "probes/base/remote_memory.h"
#include "probes/ptrace/tracee.h"

namespace utracefs::probes {

/// A stopped thread that runs errands for its tracer, and then goes on as if it had not.
///
/// At every step its stack holds a DetourFrame and its registers lead there, so it restores itself
/// if the tracer dies or gives up. The code for that takes one page, which the process keeps and
/// later detours share. Signals wait until the thread is back.
class BorrowedThread {
 public:
  /// Sees each system call of a function as it returns, and may change its result.
  using Observer = std::function<void(ThreadState&)>;

  /// An errand that takes longer than `limit` fails, and the thread finishes it by itself.
  BorrowedThread(Tracee& tracee, const RemoteMemory& memory, std::chrono::nanoseconds limit)
      : tracee_(tracee), memory_(memory), limit_(limit) {}
  /// Leaves the thread stopped, and set to go on where it was, with any transfer that its stop cut
  /// short, unless the process has the agent by then; see finish_cut_transfer.
  ~BorrowedThread();
  BorrowedThread(const BorrowedThread&) = delete;
  BorrowedThread& operator=(const BorrowedThread&) = delete;

  /// Whenever the thread waits for a lock, `on_wait` is called with true, and afterwards with
  /// false.
  void tell_of_waits(std::function<void(bool)> on_wait) { on_wait_ = std::move(on_wait); }

  /// Must come first. See check_seccomp for `trusted_filters`.
  Result<void> borrow(std::uint64_t trusted_filters);

  pid_t tid() const { return tracee_.tid(); }
  const RemoteMemory& memory() const { return memory_; }

  /// Copies a string to the thread's stack.
  Result<RemoteAddress> push(const std::string& text);
  /// The result, or the errno of a failure with `what` in its message.
  Result<std::uint64_t> system_call(const SystemCall& call, std::string_view what);
  Result<std::uint64_t> call(RemoteAddress function, std::uint64_t first = 0,
                             std::uint64_t second = 0, const Observer& observer = {});

  /// Moves later calls and strings to a stack of their own, which goes on the way back.
  Result<void> use_private_stack();
  /// Has the errno at `address` restored on the way back.
  Result<void> preserve_errno(RemoteAddress address);
  /// Takes a recursive mutex that the thread does not hold, if it is free. The thread gives it up
  /// at unlock(), or on the way back.
  Result<bool> try_lock(RemoteAddress mutex, RemoteAddress try_lock, RemoteAddress unlock);
  Result<void> unlock();
  /// One of three ints. A descriptor in it is closed on the way back; -1 is none.
  RemoteAddress descriptor_slot(std::size_t index) const;
  Result<void> close_descriptor(std::size_t index);

 private:
  Result<RemoteAddress> push_bytes(std::span<const std::uint8_t> bytes, std::uint64_t alignment);
  Result<void> push_frame();
  Result<void> begin_detour(const ThreadState& state);
  Result<RemoteAddress> map_code(const std::vector<MapEntry>& map);
  Result<void> plan_way_back();
  Result<ThreadState> run_to(RemoteAddress end, const Observer& observer = {});
  Tracee::State await_stop(std::chrono::steady_clock::time_point deadline);
  Result<void> give_back();
  bool must_finish_transfer() const;

  Tracee& tracee_;
  const RemoteMemory& memory_;
  std::chrono::nanoseconds limit_;
  std::function<void(bool)> on_wait_;

  ThreadState original_;
  VectorState vectors_;
  DetourFrame frame_{};
  RemoteAddress frame_address_;
  RemoteAddress top_;    ///< Of what has been pushed.
  RemoteAddress floor_;  ///< Of the stack.
  SystemCall rest_of_transfer_;
  DetourCode code_;
  bool is_on_own_stack_ = false;
  bool has_code_ = false;
  bool under_control_ = false;  ///< On the detour, and stopped between errands.
};

}  // namespace utracefs::probes
