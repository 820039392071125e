#include "probes/ptrace/cut_transfer.h"

#include <unistd.h>

#include "probes/base/task.h"
#include "probes/libc/runtime.h"
#include "probes/ptrace/borrowed_thread.h"
#include "probes/ptrace/seccomp.h"
#include "probes/ptrace/stack_room.h"
#include "probes/ptrace/transfer.h"

namespace utracefs::probes {
namespace {

/// Room below the red zone for a TransferFrame, and the pieces of the rest.
Range<RemoteAddress> room_for_transfer(pid_t tid, const std::vector<MapEntry>& map,
                                       RemoteAddress sp) {
  // Every stack has this much: a signal frame, or a hit, takes more.
  constexpr std::uint64_t kAlwaysThere = 512;
  const Range<RemoteAddress> room = stack_room(tid, map, sp);
  const RemoteAddress top = sp - ThreadState::kRedZone;
  return room.end.value != 0 ? room : Range<RemoteAddress>{top - kAlwaysThere, top};
}

Result<void> send_to_transfer_code(pid_t tid, const RemoteMemory& memory, ThreadState state,
                                   const Transfer& transfer, TransferCode code,
                                   Range<RemoteAddress> room) {
  const auto push = [&](std::span<const std::uint8_t> bytes) -> Result<RemoteAddress> {
    const RemoteAddress address{(room.end.value - bytes.size()) & ~std::uint64_t{15}};
    if (address < room.begin) return Error{ENOMEM, "the thread's stack is too small"};
    UTRACEFS_TRY(memory.write(address, bytes));
    return room.end = address;
  };
  const auto done = static_cast<std::uint64_t>(state.result());
  const Result<SystemCall> rest = transfer.rest(done, push);
  UTRACEFS_TRY(rest);
  const TransferFrame frame{state.ip(), state.sp(), state.call().arguments, done,
                            static_cast<std::uint64_t>(transfer.error_to_keep())};
  const auto sp = push({reinterpret_cast<const std::uint8_t*>(&frame), sizeof frame});
  UTRACEFS_TRY(sp);
  state.prepare_call(code.start, *sp, *rest);
  return state.write(tid);
}

}  // namespace

bool can_finish_transfer(pid_t tid, const RemoteMemory& memory, const Sleep& sleep) {
  const std::optional<Transfer> transfer = Transfer::of(tid, memory, sleep.call);
  const std::vector<MapEntry> map = read_memory_map(tid);
  return transfer && !transfer->rest_may_raise_sigpipe() &&
         find_in_agent(map, memory, TransferCode::kSymbol) &&
         room_for_transfer(tid, map, sleep.sp).size() >=
             transfer->room_for_rest() + 2 * sizeof(TransferFrame);
}

std::optional<TransferCode> transfer_code_around(RemoteAddress ip, const RemoteMemory& memory) {
  const TransferCode code{ip - TransferCode::kStart.size()};
  const auto bytes = memory.load<std::remove_const_t<decltype(TransferCode::kStart)>>(code.start);
  return bytes && *bytes == TransferCode::kStart ? std::optional(code) : std::nullopt;
}

std::optional<TransferCode> finish_cut_transfer(Tracee& tracee, const RemoteMemory& memory) {
  // Job control cuts the transfers of an untraced thread too.
  if (!tracee.stopped() || tracee.state() == Tracee::State::kGroupStopped) return std::nullopt;
  const pid_t tid = tracee.tid();
  auto state = ThreadState::read(tid);
  if (!state || !Transfer::may_be(state->call())) return std::nullopt;
  if (state->will_restart()) {
    // It was finishing one already, and the kernel's restart would make it give up.
    const std::optional<TransferCode> code = transfer_code_around(state->ip(), memory);
    if (code) state->prepare_call(code->start, state->sp(), state->call());
    return code && state->write(tid) ? code : std::nullopt;
  }
  const std::optional<Transfer> transfer = Transfer::cut_short(tid, memory, *state);
  if (!transfer) return std::nullopt;

  // If either way fails the program sees a short count, which POSIX allows.
  const std::vector<MapEntry> map = read_memory_map(tid);
  if (const auto start = find_in_agent(map, memory, TransferCode::kSymbol)) {
    const Result<void> sent = send_to_transfer_code(tid, memory, *state, *transfer, {*start},
                                                    room_for_transfer(tid, map, state->sp()));
    return sent ? std::optional(TransferCode{*start}) : std::nullopt;
  }
  static_cast<void>(
      BorrowedThread(tracee, memory, std::chrono::seconds(1)).borrow(count_filters_of(::getpid())));
  return std::nullopt;
}

void enter_transfer(Tracee& tracee, TransferCode code) {
  for (Patience patience(std::chrono::seconds(1)); tracee.stopped();) {
    auto state = ThreadState::read(tracee.tid());
    if (!state || tracee.state() == Tracee::State::kGroupStopped) return;
    const bool has_entered = state->ip() == code.start + ThreadState::kSystemCallLength;
    if (!has_entered && state->ip() != code.start) return;
    if (has_entered || tracee.will_handle_signal()) {
      state->set_ip(has_entered ? code.after_call() : code.give_up());
      static_cast<void>(state->write(tracee.tid()));  // Fails only if the thread has been killed.
      return;
    }
    tracee.resume();
    tracee.wait(patience);
  }
}

}  // namespace utracefs::probes
