#include "probes/agent/handshake.h"

#include <sys/prctl.h>

#include <cerrno>

namespace utracefs::agent {
namespace {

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

}  // namespace

void limit_waits(int socket) {
  const timeval patience{kPatienceSeconds, 0};
  system_call(SYS_setsockopt, socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  system_call(SYS_setsockopt, socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

int connect_to_engine(int socket, const EngineAddress& engine_address) {
  sockaddr_un name;
  const socklen_t size = engine_address.fill(name);
  const long result = retry([&] { return system_call(SYS_connect, socket, &name, size); });
  if (result < 0) return static_cast<int>(-result);
  ucred peer{};
  socklen_t peer_size = sizeof peer;
  system_call(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size);
  // Anyone can take a dead engine's name, and must not get our memory with it. In a user namespace
  // the engine's uid may show as our own.
  if (peer_size != sizeof peer ||
      (peer.uid != engine_address.uid && peer.uid != system_call(SYS_geteuid))) {
    return EPERM;
  }
  // Under Yama this lets the engine pause us. Elsewhere it fails.
  if (peer.pid > 0) system_call(SYS_prctl, PR_SET_PTRACER, peer.pid);
  return 0;
}

int send_hello(int socket, const EngineAddress& engine_address, Hello::Kind kind, int memory) {
  Hello hello{.kind = kind, .shrink = process.geometry.shrink};
  hello.info = reinterpret_cast<std::uint64_t>(&info);
  machine::copy_bytes(hello.token, engine_address.token, sizeof hello.token);
  iovec content{&hello, sizeof hello};
  msghdr message{};
  message.msg_iov = &content;
  message.msg_iovlen = 1;

  Rights rights{};
  if (memory >= 0) {
    rights.header()->cmsg_len = CMSG_LEN(sizeof(int));
    rights.header()->cmsg_level = SOL_SOCKET;
    rights.header()->cmsg_type = SCM_RIGHTS;
    rights.fds()[0] = memory;
    message.msg_control = &rights;
    message.msg_controllen = CMSG_SPACE(sizeof(int));
  }
  const long sent = retry([&] { return system_call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL); });
  return sent < 0 ? static_cast<int>(-sent) : 0;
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

}  // namespace utracefs::agent
