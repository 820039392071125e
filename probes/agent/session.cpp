#include "probes/agent/session.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>
#include <csignal>

#include "probes/agent/regions.h"
#include "probes/agent/thread.h"

namespace utracefs::agent {
namespace {

EngineAddress engine_address;
std::uint32_t last_session = kGateClosed;
long session_pid;

/// A signal handler must not find our descriptors open, or leave them so.
int start_session_unsignalled() {
  const SignalsBlocked blocked;
  return start_session(engine_address, Hello::Kind::kFork, -1);
}

bool can_rejoin() {
  // A signal handler may have forked inside a probe's handler, which must not lose its record.
  return this_thread.frame == nullptr && !this_thread.joining && !process.forbade_tsc &&
         process.may_call_kernel();
}

}  // namespace

void prepare_process() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  system_call(SYS_prlimit64, 0, RLIMIT_AS, nullptr, &limit);
  process.geometry = geometry_within(limit.rlim_cur);
  gate.close();
}

int start_session(const EngineAddress& address, Hello::Kind kind, int socket) {
  const RawFd connection(
      socket >= 0 ? socket : system_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (connection.get() < 0) return -connection.get();
  if (process.forbade_tsc) return ENOTSUP;
  bool keep_old_regions = false;
  if (kind != Hello::Kind::kFork) {
    if (gate.is_open() && process.engine_lives() && info.detached == 0) return EEXIST;
    gate.close();
    keep_old_regions = this_thread.frame != nullptr || !handlers_have_left();
    if (failed(system_call(SYS_madvise, &gate, sizeof gate, MADV_WIPEONFORK))) return ENOSYS;
  }
  engine_address = address;
  session_pid = system_call(SYS_getpid);
  process.needs_fence =
      system_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) != 0;

  limit_waits(connection.get());
  {
    // This fails after a setuid or a chroot, and the engine then tries for itself. It comes first,
    // so that the engine wakes only once, to a connection that has already spoken.
    const RawFd memory(system_call(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC));
    if (const int error = socket < 0 ? connect_to_engine(connection.get(), address) : 0) {
      return error;
    }
    if (const int error = send_hello(connection.get(), address, kind, memory.get())) return error;
  }
  RawFd regions[Reply::kFdCount];
  int error = receive_regions(connection.get(), regions);
  if (error == 0 && !map_regions(regions, keep_old_regions ? 0 : MAP_FIXED)) error = ENOMEM;
  if (error != 0) {
    send_hello(connection.get(), address, Hello::Kind::kFailed, -1);
    return error;
  }
  info.detached = 0;
  gate.session.store(++last_session, std::memory_order_release);  // pairs with Section
  return 0;
}

void fit_address_space(std::uint64_t limit) {
  static std::atomic<bool> busy;
  const Geometry smaller = geometry_within(limit);
  // A vfork child has its parent's memory, but a limit of its own.
  if (smaller.shrink <= process.geometry.shrink || process.control == nullptr || !can_rejoin() ||
      system_call(SYS_getpid) != session_pid || busy.exchange(true)) {
    return;
  }
  const std::uint32_t session = gate.session.exchange(kGateClosed);
  if (handlers_have_left()) {
    shrink_regions(smaller);
    if (session > kGateClosed && start_session_unsignalled() != 0) info.detached = 1;
  } else {
    gate.session.store(session);
  }
  busy = false;
}

void rejoin_after_fork() {
  std::uint32_t wiped = kGateWiped;
  if (!gate.session.compare_exchange_strong(wiped, kGateClosed) || process.control == nullptr) {
    return;
  }
  this_thread.vfork_checks = 0;
  if (process.may_call_kernel()) session_pid = system_call(SYS_getpid);
  if (info.detached == 0 && process.engine_lives()) {
    if (can_rejoin() && start_session_unsignalled() == 0) return;
    process.data->untraced_children.fetch_add(1);
  }
  info.detached = 1;
  hide_parents_records();
}

}  // namespace utracefs::agent
