#include "probes/agent/memory_calls.h"

#include <linux/ioctl.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/shm.h>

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

/// No hook sees the system calls of code that the program maps or writes for itself.
void before_protecting(Span range, std::uint64_t protection) {
  if ((protection & PROT_EXEC) != 0) stop_direct_loads();
  if ((protection & PROT_READ) == 0) before_losing_access(range);
}

}  // namespace

void before_memory_call(const HitFrame& frame) {
  const auto argument = [&frame](int number) { return frame.call_argument(number); };
  const Span range{argument(1), argument(1) + argument(2)};
  switch (frame.call_number()) {
    case SYS_munmap:
      before_unmapping(range);
      break;
    case SYS_mmap:
      if ((argument(3) & PROT_EXEC) != 0) stop_direct_loads();
      // Even a mere hint may put a mapping into the room that the first stack has to grow.
      if (range.begin != 0 || (argument(4) & MAP_FIXED) != 0) before_losing_access(range);
      break;
    case SYS_mremap:
      before_losing_access(range);
      if ((argument(4) & MREMAP_FIXED) != 0) {
        before_losing_access({argument(5), argument(5) + argument(3)});
      }
      break;
    case SYS_pkey_mprotect:
      // A thread can shut itself out of a key's pages with no system call.
      if (static_cast<int>(argument(4)) > 0) stop_direct_loads();
      [[fallthrough]];
    case SYS_mprotect:
      before_protecting(range, argument(3));
      break;
    case SYS_madvise:
      if (!leaves_readable(argument(3))) before_losing_access(range);
      break;
    case SYS_process_madvise:
      if (!leaves_readable(argument(4))) stop_direct_loads();
      break;
    case SYS_shmat:
      if ((argument(3) & (SHM_REMAP | SHM_EXEC)) != 0) stop_direct_loads();
      break;
    case SYS_ioctl:
      if (_IOC_TYPE(argument(2)) == UFFDIO) stop_direct_loads();
      break;
    case SYS_userfaultfd:
    case SYS_io_uring_setup:  // a ring can carry madvise
    case SYS_io_uring_enter:
      stop_direct_loads();
      break;
    default:
      break;
  }
}

}  // namespace utracefs::agent
