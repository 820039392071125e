#include "probes/agent/memory_calls.h"

#include <linux/ioctl.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "probes/agent/permissions.h"
#include "probes/agent/watched_memory.h"

namespace utracefs::agent {
namespace {

/// Any other advice, such as a guard, poison or MADV_DONTFORK, or one that is yet to be invented,
/// counts as taking the memory away.
bool leaves_readable(std::uint64_t argument) {
  constexpr int kCollapse = 25;
  const auto advice = static_cast<int>(argument);
  return advice >= MADV_NORMAL && advice <= kCollapse && advice != MADV_REMOVE &&
         advice != MADV_DONTFORK;
}

/// The call is made here, since the heap must know when it is over.
CallAction take_away(HitFrame& frame, Span range, Fate fate = Fate::kUnreadable,
                     Span second_range = {}) {
  const auto here = reinterpret_cast<std::uint64_t>(&frame);
  const Span own_stack{here - kPageSize, here + kPageSize};
  const bool can_make_call = may_make_programs_calls() && !range.overlaps(own_stack);
  if (!can_make_call) stop_heap_loads();
  const HeapLoss loss;
  withdraw_memory(loss, range, fate);
  withdraw_memory(loss, second_range, Fate::kUnreadable);
  if (!can_make_call) return CallAction::kMake;
  make_call(frame);
  return CallAction::kSkip;
}

/// No hook sees the system calls of code that the program maps or writes for itself.
void heed_protection(std::uint64_t protection) {
  if ((protection & PROT_EXEC) != 0) stop_direct_loads(HeapObstacle::kGeneratedCode);
  note_heap_gain();
}

CallAction before_brk(HitFrame& frame) {
  const std::uint64_t wanted = frame.call_argument(1);
  if (wanted == 0) return CallAction::kMake;
  note_heap_gain();
  if (!may_make_programs_calls()) {
    stop_heap_loads();
    return CallAction::kMake;
  }
  const auto end = static_cast<std::uint64_t>(system_call(SYS_brk, 0));
  return wanted < end ? take_away(frame, {wanted, end}) : CallAction::kMake;
}

}  // namespace

std::optional<CallAction> before_memory_call(HitFrame& frame) {
  const auto argument = [&frame](int number) { return frame.call_argument(number); };
  const Span range{argument(1), argument(1) + argument(2)};
  const auto stop_if = [](bool is_unwatched, HeapObstacle cause) {
    if (is_unwatched) stop_direct_loads(cause);
    return CallAction::kMake;
  };
  switch (frame.call_number()) {
    case SYS_munmap:
      return take_away(frame, range, Fate::kUnmapped);
    case SYS_brk:
      return before_brk(frame);
    case SYS_mmap:
      heed_protection(argument(3));
      // Even a mere hint may put a mapping into the room that the first stack has to grow.
      if (range.begin == 0 && (argument(4) & MAP_FIXED) == 0) return CallAction::kMake;
      return take_away(frame, range);
    case SYS_mremap: {
      const bool is_fixed = (argument(4) & MREMAP_FIXED) != 0;
      return take_away(frame, range, Fate::kUnreadable,
                       is_fixed ? Span{argument(5), argument(5) + argument(3)} : Span());
    }
    case SYS_pkey_mprotect:
      // A thread can shut itself out of a key's pages with no system call.
      stop_if(static_cast<int>(argument(4)) > 0, HeapObstacle::kProtectionKeys);
      [[fallthrough]];
    case SYS_mprotect:
      heed_protection(argument(3));
      return (argument(3) & PROT_READ) == 0 ? take_away(frame, range) : CallAction::kMake;
    case SYS_madvise:
      return leaves_readable(argument(3)) ? CallAction::kMake : take_away(frame, range);
    case SYS_process_madvise:
      return stop_if(!leaves_readable(argument(4)), HeapObstacle::kUnwatchedCall);
    case SYS_shmat:
      return stop_if((argument(3) & (SHM_REMAP | SHM_EXEC)) != 0, HeapObstacle::kUnwatchedCall);
    case SYS_ioctl:
      return stop_if(_IOC_TYPE(argument(2)) == UFFDIO, HeapObstacle::kUserfaultfd);
    case SYS_userfaultfd:
      return stop_if(true, HeapObstacle::kUserfaultfd);
    case SYS_io_uring_setup:  // a ring can carry madvise
    case SYS_io_uring_enter:
      return stop_if(true, HeapObstacle::kIoUring);
    case SYS_rseq:  // under another signature, an abandoned load would be fatal
      return stop_if(static_cast<std::uint32_t>(argument(4)) != machine::kRseqSignature,
                     HeapObstacle::kNoRseq);
    default:
      return std::nullopt;
  }
}

void unmap_own_memory(Span range) {
  const HeapLoss loss;
  withdraw_memory(loss, range, Fate::kUnmapped);
  system_call(SYS_munmap, range.begin, range.end - range.begin);
}

}  // namespace utracefs::agent
