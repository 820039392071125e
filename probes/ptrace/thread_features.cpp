#include "probes/ptrace/thread_features.h"

#include <linux/rseq.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <array>

#include "probes/base/task.h"

namespace utracefs::probes {
namespace {

/// An rseq area, which is aligned to its size.
struct SequenceArea {
  std::uint32_t cpu_at_start;
  std::uint32_t cpu;
  RemoteAddress current;
  std::uint64_t rest[2];
};

bool sequence_holds(const RemoteMemory& memory, RemoteAddress sequence, RemoteAddress ip) {
  if (sequence.value == 0 || sequence.value % alignof(rseq_cs) != 0) return false;
  rseq_cs found{};
  constexpr std::uint64_t kLongestSequence = 1 << 20;
  return memory.read(sequence, {reinterpret_cast<std::uint8_t*>(&found), sizeof found}) &&
         found.version == 0 && found.post_commit_offset < kLongestSequence &&
         ip.value - found.start_ip < found.post_commit_offset;
}

}  // namespace

bool is_in_restartable_sequence(pid_t tid, const RemoteMemory& memory, const ThreadState& state) {
  if (state.call().number != SystemCall::kNone) return false;  // A sequence may make no call.
  __ptrace_rseq_configuration configuration{};
  if (::ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof configuration, &configuration) < 0) {
    return seems_in_restartable_sequence(memory, state.thread_pointer(), state.ip());
  }
  const auto area = memory.load<SequenceArea>({configuration.rseq_abi_pointer});
  return area && sequence_holds(memory, area->current, state.ip());
}

bool seems_in_restartable_sequence(const RemoteMemory& memory, RemoteAddress thread_pointer,
                                   RemoteAddress ip) {
  constexpr std::uint64_t kPage = 4096;
  constexpr std::uint64_t kMostStorage = 256 << 10;
  const RemoteAddress top{thread_pointer.value / kPage * kPage + kPage};
  for (std::uint64_t below = 0; below <= kMostStorage; below += kPage) {
    const auto page =
        memory.load<std::array<SequenceArea, kPage / sizeof(SequenceArea)>>(top - below);
    if (!page) continue;
    for (const SequenceArea& area : *page) {
      if (area.cpu == area.cpu_at_start && sequence_holds(memory, area.current, ip)) return true;
    }
  }
  return false;
}

Result<void> check_allows_foreign_code(pid_t tid) {
  if (ThreadState::has_shadow_stack(read_task_file(tid, "status"))) {
    return Error{ENOTSUP, "the process uses a shadow stack"};
  }
  // PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG, of Linux 6.4. The first word is the mode.
  constexpr long kGetDispatch = 0x4211;
  std::array<std::uint64_t, 4> dispatch{};
  if (::syscall(SYS_ptrace, kGetDispatch, tid, sizeof dispatch, dispatch.data()) == 0 &&
      dispatch[0] != 0) {
    return Error{ENOTSUP, "the process emulates system calls (PR_SET_SYSCALL_USER_DISPATCH)"};
  }
  return {};
}

}  // namespace utracefs::probes
