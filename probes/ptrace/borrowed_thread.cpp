#include "probes/ptrace/borrowed_thread.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "probes/base/task.h"
#include "probes/libc/runtime.h"
#include "probes/ptrace/seccomp.h"
#include "probes/ptrace/sleep.h"
#include "probes/ptrace/stack_room.h"
#include "probes/ptrace/thread_features.h"
#include "probes/ptrace/transfer.h"

namespace utracefs::probes {
namespace {

constexpr std::uint64_t kDetourPageSize = 4096;
constexpr std::uint64_t kStackAlignment = 16;

/// The kernel kills a thread that faults with the fault's signal blocked. And glibc's setuid holds
/// a lock that dlopen needs until every thread has taken its signal.
constexpr int kSetXidSignal = 33;
constexpr std::uint64_t kDetourSignalMask =
    ~(signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) |
      signal_bit(SIGTRAP) | signal_bit(SIGSYS) | signal_bit(kSetXidSignal) | signal_bit(SIGKILL) |
      signal_bit(SIGSTOP));

constexpr NamedCall kDetourCalls[] = {
    {SYS_mmap, "mmap"}, {SYS_rt_sigprocmask, "rt_sigprocmask"}, {SYS_rt_sigreturn, "rt_sigreturn"}};

/// The page that an earlier detour left. It may have merged with a neighbour.
std::optional<RemoteAddress> find_detour_code(const std::vector<MapEntry>& map,
                                              const RemoteMemory& memory) {
  std::vector<std::uint8_t> bytes(DetourCode::bytes().size());
  for (const MapEntry& entry : map) {
    if (!entry.executable || entry.writable || !entry.path.empty()) continue;
    for (const RemoteAddress page : {entry.range.begin, entry.range.end - kDetourPageSize}) {
      if (memory.read(page, bytes) && std::ranges::equal(bytes, DetourCode::bytes())) return page;
    }
  }
  return std::nullopt;
}

Result<RemoteAddress> find_in_libc(const std::vector<MapEntry>& map, const RemoteMemory& memory,
                                   std::span<const std::uint8_t> wanted) {
  constexpr std::uint64_t kLargestLibc = 16 << 20;
  for (const MapEntry& entry : map) {
    if (!entry.executable || !is_libc(entry)) continue;
    std::vector<std::uint8_t> text(std::min(entry.range.size(), kLargestLibc));
    UTRACEFS_TRY(memory.read(entry.range.begin, text));
    if (const void* found = ::memmem(text.data(), text.size(), wanted.data(), wanted.size())) {
      return entry.range.begin + (static_cast<const std::uint8_t*>(found) - text.data());
    }
  }
  return Error{ENOTSUP, "the process's libc lacks the code that returns from a signal"};
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only a bug or a lack of memory throws, and is fatal
BorrowedThread::~BorrowedThread() {
  // After a failure the thread has gone, or is on its own way back.
  if (under_control_) static_cast<void>(give_back());
}

Result<void> BorrowedThread::borrow(std::uint64_t trusted_filters) {
  UTRACEFS_TRY(check_allows_foreign_code(tid()));
  UTRACEFS_TRY(check_seccomp(tracee_, kDetourCalls, trusted_filters));
  const auto state = ThreadState::read(tid());
  UTRACEFS_TRY(state);
  original_ = *state;
  const std::vector<MapEntry> map = read_memory_map(tid());
  const Range<RemoteAddress> room = room_for_detour(tid(), map, original_);
  if (room.size() == 0) {
    return Error{EBUSY, "no thread of the process runs on a stack with room to spare",
                 Cause::kTryAgain};
  }
  floor_ = room.begin;
  top_ = room.end;
  is_on_own_stack_ = top_ == original_.sp() - ThreadState::kRedZone;
  UTRACEFS_TRY(push_frame());

  const std::optional<RemoteAddress> earlier = find_detour_code(map, memory_);
  const Result<RemoteAddress> code = earlier ? *earlier : map_code(map);
  UTRACEFS_TRY(code);
  code_ = DetourCode(*code, frame_address_);
  ThreadState next = original_;
  code_.go_back(next);
  UTRACEFS_TRY(begin_detour(next));
  has_code_ = true;
  return plan_way_back();
}

Result<RemoteAddress> BorrowedThread::push_bytes(std::span<const std::uint8_t> bytes,
                                                 std::uint64_t alignment) {
  const RemoteAddress address{(top_.value - bytes.size()) & ~(alignment - 1)};
  if (address < floor_) return Error{ENOMEM, "the thread's stack is too small", Cause::kTryAgain};
  UTRACEFS_TRY(memory_.write(address, bytes));
  top_ = address;
  return address;
}

Result<RemoteAddress> BorrowedThread::push(const std::string& text) {
  return push_bytes({reinterpret_cast<const std::uint8_t*>(text.c_str()), text.size() + 1},
                    kStackAlignment);
}

Result<void> BorrowedThread::push_frame() {
  if (const auto transfer = Transfer::cut_short(tid(), memory_, original_)) {
    const auto rest = transfer->rest(original_.result(), [&](std::span<const std::uint8_t> bytes) {
      return push_bytes(bytes, kStackAlignment);
    });
    UTRACEFS_TRY(rest);
    rest_of_transfer_ = *rest;
  }
  const auto mask = tracee_.signal_mask();
  UTRACEFS_TRY(mask);
  if (*mask == kDetourSignalMask) {
    return Error{EBUSY, "the process is still busy with an earlier attach", Cause::kTryAgain};
  }
  auto vectors = VectorState::read(tid());
  UTRACEFS_TRY(vectors);
  vectors_ = *std::move(vectors);
  const auto saved_vectors = push_bytes(vectors_.for_signal_frame(), VectorState::kAlignment);
  UTRACEFS_TRY(saved_vectors);
  frame_.context = SignalContext::resuming(original_, *mask, *saved_vectors);
  const auto address = push_bytes({reinterpret_cast<const std::uint8_t*>(&frame_), sizeof frame_},
                                  SignalContext::kAlignment);
  UTRACEFS_TRY(address);
  frame_address_ = *address;
  return {};
}

Result<void> BorrowedThread::begin_detour(const ThreadState& state) {
  // In this order, because only the frame would restore the mask.
  UTRACEFS_TRY(state.write(tid()));
  under_control_ = true;
  return tracee_.set_signal_mask(kDetourSignalMask);
}

Result<RemoteAddress> BorrowedThread::map_code(const std::vector<MapEntry>& map) {
  const auto system_call = find_in_libc(map, memory_, DetourCode::kSystemCallAndReturn);
  UTRACEFS_TRY(system_call);
  const auto signal_return = find_in_libc(map, memory_, DetourCode::kReturnFromSignal);
  UTRACEFS_TRY(signal_return);
  const RemoteAddress return_slot = frame_address_ - sizeof(RemoteAddress);
  UTRACEFS_TRY(memory_.store(return_slot, *signal_return));

  ThreadState next = original_;
  next.divert(*system_call, return_slot,
              {SYS_mmap,
               {0, kDetourPageSize, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, ~0ULL, 0}});
  UTRACEFS_TRY(begin_detour(next));
  const auto after = run_to(*system_call + ThreadState::kSystemCallLength);
  UTRACEFS_TRY(after);
  if (after->result() < 0) {
    return os_error("the process cannot map code", static_cast<int>(-after->result()));
  }
  const RemoteAddress page{static_cast<std::uint64_t>(after->result())};
  UTRACEFS_TRY(tracee_.poke(page, DetourCode::bytes()));
  return page;
}

Result<void> BorrowedThread::plan_way_back() {
  // A signal would find it off its signal stack, if that is where it was, and overwrite that.
  if (!is_on_own_stack_) return {};
  if (rest_of_transfer_.number != SystemCall::kNone) {
    frame_.unfinished = rest_of_transfer_;
    frame_.transferred = original_.result();
  } else if (original_.will_restart() && original_.result() == SystemCall::kRestartFromBlock) {
    // rt_sigreturn makes the kernel forget how much of a sleep is left, so finish it before that.
    ThreadState returned = original_;
    returned.set_result(0);
    frame_.context =
        SignalContext::resuming(returned, frame_.context.signal_mask, frame_.context.vector_state);
    frame_.unfinished.number = SYS_restart_syscall;
  }
  return memory_.store(frame_address_, frame_);
}

Tracee::State BorrowedThread::await_stop(std::chrono::steady_clock::time_point deadline) {
  // A thread that spins for a lock never sleeps.
  constexpr std::chrono::milliseconds kLongestRun{100};
  const auto start = std::chrono::steady_clock::now();
  const auto is_waiting = [&] {
    const std::optional<Sleep> sleep = sleep_of(tid());
    return (sleep && sleep->call.number == SYS_futex) ||
           std::chrono::steady_clock::now() - start > kLongestRun;
  };
  bool has_waited = false;
  while (on_wait_ && !has_waited) {
    Patience moment(std::chrono::microseconds(500));
    if (tracee_.wait(moment) != Tracee::State::kRunning) return tracee_.state();
    has_waited = is_waiting();
  }
  if (has_waited) on_wait_(true);
  Patience patience(deadline - std::chrono::steady_clock::now());
  tracee_.wait(patience);
  if (has_waited && tracee_.stopped()) on_wait_(false);
  return tracee_.state();
}

Result<ThreadState> BorrowedThread::run_to(RemoteAddress end, const Observer& observer) {
  under_control_ = false;
  const auto deadline = std::chrono::steady_clock::now() + limit_;
  for (bool inside_call = false;;) {
    tracee_.resume();
    const Tracee::State stop = await_stop(deadline);
    if (stop == Tracee::State::kGone) {
      return Error{ESRCH, "the process has exited or run another program"};
    }
    if (stop == Tracee::State::kRunning) {
      return Error{ETIMEDOUT, "the process is stuck, perhaps on a lock of its loader"};
    }
    if (stop != Tracee::State::kAtSystemCall) continue;
    inside_call = !inside_call;
    if (inside_call) continue;

    auto state = ThreadState::read(tid());
    UTRACEFS_TRY(state);
    if (state->ip() == end) {
      under_control_ = true;
      return state;
    }
    if (observer) {
      observer(*state);
      UTRACEFS_TRY(state->write(tid()));
    }
  }
}

Result<std::uint64_t> BorrowedThread::system_call(const SystemCall& call, std::string_view what) {
  if (!under_control_) return os_error(what, ESRCH);
  ThreadState next = original_;
  code_.make_system_call(next, top_, call);
  UTRACEFS_TRY(next.write(tid()));
  const auto after = run_to(code_.way_back());
  UTRACEFS_TRY(after);
  if (after->result() < 0) return os_error(what, static_cast<int>(-after->result()));
  return static_cast<std::uint64_t>(after->result());
}

Result<std::uint64_t> BorrowedThread::call(RemoteAddress function, std::uint64_t first,
                                           std::uint64_t second, const Observer& observer) {
  if (!under_control_) return Error{ESRCH, "the thread is no longer stopped"};
  ThreadState next = original_;
  code_.call_function(next, top_, function, first, second);
  UTRACEFS_TRY(next.write(tid()));
  const auto after = run_to(code_.way_back(), observer);
  UTRACEFS_TRY(after);
  return DetourCode::function_result(*after);
}

Result<void> BorrowedThread::use_private_stack() {
  // Private memory would pass for the heap, but no hook sees this go.
  const auto stack = system_call({SYS_mmap,
                                  {0, DetourFrame::kPrivateStackSize, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, ~0ULL, 0}},
                                 "the process cannot map a stack");
  UTRACEFS_TRY(stack);
  floor_ = frame_.private_stack = {*stack};
  top_ = floor_ + DetourFrame::kPrivateStackSize;
  return memory_.store(frame_address_ + offsetof(DetourFrame, private_stack), floor_);
}

Result<void> BorrowedThread::preserve_errno(RemoteAddress address) {
  const auto value = memory_.load<std::int32_t>(address);
  UTRACEFS_TRY(value);
  frame_.errno_address = address;
  frame_.errno_value = *value;
  UTRACEFS_TRY(memory_.store(frame_address_ + offsetof(DetourFrame, errno_value), *value));
  return memory_.store(frame_address_ + offsetof(DetourFrame, errno_address), address);
}

Result<bool> BorrowedThread::try_lock(RemoteAddress mutex, RemoteAddress try_lock,
                                      RemoteAddress unlock) {
  frame_.mutex = mutex;
  frame_.unlock = unlock;
  UTRACEFS_TRY(memory_.store(frame_address_ + offsetof(DetourFrame, unlock), unlock));
  UTRACEFS_TRY(memory_.store(frame_address_ + offsetof(DetourFrame, mutex), mutex));
  const auto error = call(try_lock, mutex.value);
  UTRACEFS_TRY(error);
  return static_cast<int>(*error) == 0;
}

Result<void> BorrowedThread::unlock() {
  if (frame_.mutex.value == 0) return {};
  UTRACEFS_TRY(call(frame_.unlock, std::exchange(frame_.mutex, {}).value));
  return memory_.store(frame_address_ + offsetof(DetourFrame, mutex), frame_.mutex);
}

RemoteAddress BorrowedThread::descriptor_slot(std::size_t index) const {
  return frame_address_ + offsetof(DetourFrame, descriptors) + index * sizeof(std::int32_t);
}

Result<void> BorrowedThread::close_descriptor(std::size_t index) {
  const auto fd = memory_.load<std::int32_t>(descriptor_slot(index));
  UTRACEFS_TRY(fd);
  if (*fd < 0) return {};
  // In this order the tracer's death can leak it, but not close another that took its number.
  UTRACEFS_TRY(memory_.store(descriptor_slot(index), std::int32_t{-1}));
  UTRACEFS_TRY(system_call({SYS_close, {static_cast<std::uint64_t>(*fd)}}, "close"));
  return {};
}

bool BorrowedThread::must_finish_transfer() const {
  // A signal would have cut the transfer short anyway, and the program may be counting on that.
  return has_code_ && frame_.transferred != 0 &&
         !tracee_.handler_is_due(frame_.context.signal_mask) &&
         !find_in_agent(read_memory_map(tid()), memory_, TransferCode::kSymbol);
}

Result<void> BorrowedThread::give_back() {
  UTRACEFS_TRY(unlock());
  if (must_finish_transfer()) {
    ThreadState next = original_;
    code_.go_back(next);
    return next.write(tid());
  }
  for (std::size_t index = 0; has_code_ && index < frame_.descriptors.size(); ++index) {
    UTRACEFS_TRY(close_descriptor(index));
  }
  if (frame_.private_stack.value != 0) {
    top_ = frame_address_;
    UTRACEFS_TRY(memory_.store(top_ + offsetof(DetourFrame, private_stack), RemoteAddress{}));
    UTRACEFS_TRY(system_call(
        {SYS_munmap, {frame_.private_stack.value, DetourFrame::kPrivateStackSize}}, "munmap"));
  }
  if (frame_.errno_address.value != 0) {
    UTRACEFS_TRY(memory_.store(frame_.errno_address, frame_.errno_value));
  }
  // From this kind of stop the kernel itself chooses between a restart and a signal's EINTR.
  if (tracee_.state() == Tracee::State::kAtSystemCall) {
    tracee_.interrupt();
    tracee_.resume();
    Patience patience(limit_);
    tracee_.wait(patience);
  }
  UTRACEFS_TRY(vectors_.write(tid()));
  UTRACEFS_TRY(tracee_.set_signal_mask(frame_.context.signal_mask));
  return original_.write(tid());
}

}  // namespace utracefs::probes
