#include "probes/agent/session.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "probes/agent/thread.h"

namespace utracefs::agent {
namespace {

EngineAddress engine_address;
std::uint32_t last_session = kGateClosed;
long session_pid;

class RawFd {
 public:
  explicit RawFd(long fd = -1) : fd_(static_cast<int>(fd)) {}
  ~RawFd() {
    if (fd_ >= 0) system_call(SYS_close, fd_);
  }
  RawFd(const RawFd&) = delete;
  RawFd& operator=(const RawFd&) = delete;

  int get() const { return fd_; }
  void adopt(int fd) { fd_ = fd; }

 private:
  int fd_;
};

struct Rights {
  alignas(cmsghdr) std::uint8_t bytes[CMSG_SPACE(Reply::kFdCount * sizeof(int))];

  cmsghdr* header() { return reinterpret_cast<cmsghdr*>(bytes); }
  int* fds() { return reinterpret_cast<int*>(CMSG_DATA(header())); }
};

long retry(auto call) {
  long result = call();
  while (result == -EINTR) result = call();
  return result;
}

void limit_waits(int socket) {
  const timeval patience{kPatienceSeconds, 0};
  system_call(SYS_setsockopt, socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  system_call(SYS_setsockopt, socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

/// Anyone can take a dead engine's name, and must not get our memory with it.
int connect_to_engine(int socket) {
  sockaddr_un name;
  const socklen_t size = engine_address.fill(name);
  const long result = retry([&] { return system_call(SYS_connect, socket, &name, size); });
  if (result < 0) return static_cast<int>(-result);
  ucred peer{};
  socklen_t peer_size = sizeof peer;
  system_call(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size);
  // In a user namespace the engine's uid may show as our own.
  if (peer_size != sizeof peer ||
      (peer.uid != engine_address.uid && peer.uid != system_call(SYS_geteuid))) {
    return EPERM;
  }
  // Under Yama this lets the engine pause us. Elsewhere it fails.
  if (peer.pid > 0) system_call(SYS_prctl, PR_SET_PTRACER, peer.pid);
  return 0;
}

long send_hello(int socket, Hello::Kind kind) {
  Hello hello{.kind = kind, .pid = this_thread.tid, .shrink = process.geometry.shrink};
  hello.info = reinterpret_cast<std::uint64_t>(&info);
  machine::copy_bytes(hello.token, engine_address.token, sizeof hello.token);
  iovec content{&hello, sizeof hello};
  msghdr message{};
  message.msg_iov = &content;
  message.msg_iovlen = 1;

  // This fails after a setuid or a chroot. The engine then tries for itself.
  const RawFd memory(system_call(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC));
  Rights rights{};
  if (memory.get() >= 0) {
    rights.header()->cmsg_len = CMSG_LEN(sizeof(int));
    rights.header()->cmsg_level = SOL_SOCKET;
    rights.header()->cmsg_type = SCM_RIGHTS;
    rights.fds()[0] = memory.get();
    message.msg_control = &rights;
    message.msg_controllen = CMSG_SPACE(sizeof(int));
  }
  return retry([&] { return system_call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL); });
}

int receive_regions(int socket, RawFd (&regions)[Reply::kFdCount]) {
  for (;;) {
    std::int32_t reply[2] = {};  // the start of a Reply
    iovec content{reply, sizeof reply};
    Rights rights{};
    msghdr message{nullptr, 0, &content, 1, &rights, sizeof rights, 0};
    const long size =
        retry([&] { return system_call(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC); });
    if (size != sizeof reply) return size == -EAGAIN ? ETIMEDOUT : ECONNRESET;
    const std::size_t count =
        message.msg_controllen == 0 ? 0 : (rights.header()->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (std::size_t i = 0; i < count && i < Reply::kFdCount; ++i) {
      regions[i].adopt(rights.fds()[i]);
    }
    if (reply[0] != kProtocolVersion) return EPROTO;
    if (reply[1] == Reply::kWait) continue;
    return reply[1] == 0 && count != Reply::kFdCount ? EMFILE : reply[1];
  }
}

/// A later session takes the place of the one before, so that mappings do not pile up, unless
/// a thread may still be using that.
template <typename T>
bool map_region(T*& region, std::size_t size, int protection, int fd, int placement) {
  const int flags = MAP_SHARED | MAP_NORESERVE | (region != nullptr ? placement : 0);
  const long address = system_call(SYS_mmap, region, size, protection, flags, fd, 0);
  if (failed(address)) return false;
  system_call(SYS_madvise, address, size, MADV_DONTDUMP);
  region = reinterpret_cast<T*>(address);
  return true;
}

bool map_regions(const RawFd (&regions)[Reply::kFdCount], int placement) {
  const Geometry geometry = process.geometry;
  if (!map_region(process.liveness, kPageSize, PROT_READ, regions[Reply::kLivenessFd].get(),
                  MAP_FIXED) ||
      !map_region(process.data, geometry.data_size(), PROT_READ | PROT_WRITE,
                  regions[Reply::kDataFd].get(), placement) ||
      !map_region(process.control, geometry.control_size(), PROT_READ,
                  regions[Reply::kControlFd].get(), placement)) {
    return false;
  }
  auto* const data = reinterpret_cast<std::uint8_t*>(process.data);
  process.pools = PoolArea(data + geometry.pools_offset(), geometry.pools_size());
  process.chunks = data + geometry.chunks_offset();
  process.chunk_mask = (geometry.chunks_size() - 1) & ~7U;
  utracefs_active_sites = process.control->active;
  return true;
}

/// Whether no thread is in a handler of the last session, whose memory is about to be replaced.
bool handlers_have_left() {
  if (process.data == nullptr) return true;
  const long pid = system_call(SYS_getpid);
  system_call(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
  int naps = 0;
  for (std::uint32_t i = 0; i < process.data->slots_used && i < kMaxThreads; ++i) {
    while (process.data->slots[i].sequence % 2 != 0 &&
           system_call(SYS_tgkill, pid, Owner::tid(process.data->owners[i]), 0) == 0) {
      if (++naps > 200) return false;
      // nanosleep would overwrite the kernel's record of a sleep that the injector interrupted.
      timespec nap{0, 1'000'000};
      system_call(SYS_ppoll, nullptr, 0, &nap, nullptr, 0);
    }
  }
  return true;
}

Geometry geometry_within(std::uint64_t limit) {
  Geometry geometry;
  while (geometry.shrink < Geometry::kMaxShrink && geometry.data_size() > limit / 32) {
    ++geometry.shrink;
  }
  return geometry;
}

void unmap_tail(const void* region, std::size_t kept, std::size_t size) {
  system_call(SYS_munmap, static_cast<const std::uint8_t*>(region) + kept, size - kept);
}

/// A signal handler must not find our descriptors open, or leave them so.
int start_session_unsignalled() {
  const std::uint64_t all = ~std::uint64_t{0};
  std::uint64_t mask = 0;
  system_call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
  const int error = start_session(engine_address, Hello::Kind::kFork, -1);
  system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  return error;
}

bool can_follow_fork() {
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
    if (this_thread.frame != nullptr || !handlers_have_left()) keep_old_regions = true;
    if (failed(system_call(SYS_madvise, &gate, sizeof gate, MADV_WIPEONFORK))) return ENOSYS;
  }
  engine_address = address;
  session_pid = system_call(SYS_getpid);
  process.needs_fence =
      system_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) != 0;

  limit_waits(connection.get());
  if (socket < 0) {
    if (const int error = connect_to_engine(connection.get())) return error;
  }
  if (const long sent = send_hello(connection.get(), kind); sent < 0)
    return static_cast<int>(-sent);
  RawFd regions[Reply::kFdCount];
  int error = receive_regions(connection.get(), regions);
  if (error == 0 && !map_regions(regions, keep_old_regions ? 0 : MAP_FIXED)) error = ENOMEM;
  if (error != 0) {
    send_hello(connection.get(), Hello::Kind::kFailed);
    return error;
  }
  info.detached = 0;
  gate.session.store(++last_session, std::memory_order_release);  // pairs with Section
  return 0;
}

void fit_address_space(std::uint64_t limit) {
  static std::atomic<bool> busy;
  const Geometry before = process.geometry;
  const Geometry after = geometry_within(limit);
  // A vfork child has its parent's memory, but a limit of its own.
  if (after.shrink <= before.shrink || process.control == nullptr || !can_follow_fork() ||
      system_call(SYS_getpid) != session_pid || busy.exchange(true)) {
    return;
  }
  const std::uint32_t session = gate.session.exchange(kGateClosed);
  if (handlers_have_left()) {
    // The headers stay, since trampolines and hooks read them whatever the gate says.
    unmap_tail(process.control, after.control_size(), before.control_size());
    unmap_tail(process.data, after.data_size(), before.data_size());
    process.geometry = after;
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
    if (can_follow_fork() && start_session_unsignalled() == 0) return;
    process.data->untraced_children.fetch_add(1);
  }
  // The parent's records are none of this process's business.
  info.detached = 1;
  system_call(SYS_mmap, process.data, process.geometry.data_size(), PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

}  // namespace utracefs::agent
