#include "probes/agent/handshake.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <cerrno>

#include "probes/agent/notes.h"
#include "probes/agent/own_code.h"

namespace utracefs::agent {
namespace {

struct Rights {
  alignas(cmsghdr) std::uint8_t bytes[CMSG_SPACE(Reply::kFdCount * sizeof(int))];

  cmsghdr* header() { return reinterpret_cast<cmsghdr*>(bytes); }
  int* fds() { return reinterpret_cast<int*>(CMSG_DATA(header())); }
};

long make_socket() {
  return system_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

}  // namespace

Handshake::Handshake(const EngineAddress& address, int socket)
    : address_(address), socket_(socket >= 0 ? socket : make_socket()), borrowed_(socket >= 0) {}

int Handshake::connect() {
  if (borrowed_) return 0;
  if (socket_.get() < 0) return -socket_.get();
  sockaddr_un name;
  const socklen_t size = address_.fill(name);
  if (const long result = system_call(SYS_connect, socket_.get(), &name, size); result < 0) {
    return static_cast<int>(-result);
  }
  ucred peer{};
  socklen_t peer_size = sizeof peer;
  system_call(SYS_getsockopt, socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &peer_size);
  // Anyone can take a dead engine's name, and must not get our memory with it. In a user namespace
  // the engine's uid may show as our own.
  if (peer_size != sizeof peer ||
      (peer.uid != address_.uid && peer.uid != system_call(SYS_geteuid))) {
    return EPERM;
  }
  engine_pid_ = static_cast<std::uint32_t>(peer.pid);
  // Under Yama this lets the engine pause us. Elsewhere it fails.
  if (peer.pid > 0) system_call(SYS_prctl, PR_SET_PTRACER, peer.pid);
  return 0;
}

int Handshake::send_hello(Hello::Kind kind, Hello::Help help, int memory) {
  Hello hello{.kind = kind, .shrink = process.geometry.shrink, .note = own_program, .help = help};
  hello.info = reinterpret_cast<std::uint64_t>(&info);
  info.starting = kind == Hello::Kind::kStart ? 1 : 0;
  return send(hello, memory);
}

int Handshake::send_failure(Obstacle obstacle) {
  Hello hello{.kind = Hello::Kind::kFailed, .note = own_program};
  hello.note.obstacle = obstacle;
  return send(hello, -1);
}

void Handshake::give_up(Obstacle obstacle) {
  const int hello_bytes = hello_taken_ ? 0 : unread_bytes();
  send_failure(obstacle);
  if (hello_taken_ || (hello_bytes > 0 && unread_bytes() > hello_bytes)) return;
  // It has taken the hello at the last moment.
  Patience patience(engine_pid_, Patience::Mood::kHopeful);
  patience.note_sign_of_life();
  wait_for_message(patience);
}

Handshake::~Handshake() {
  // The exchange comes before the load, as in Process::begin_writing.
  if (__atomic_exchange_n(&info.starting, 0, __ATOMIC_SEQ_CST) == 0) return;
  const auto engine_is_writing = [] {
    return __atomic_load_n(&info.edition, __ATOMIC_SEQ_CST) == AgentInfo::kBeingWritten;
  };
  // An engine that was stopped in the middle of a batch will finish it. A dead one has hung up.
  for (pollfd request{socket_.get(), 0, 0}; engine_is_writing() && request.revents == 0;) {
    timespec nap{0, 1'000'000};
    system_call(SYS_ppoll, &request, 1, &nap, nullptr, 0);
  }
  close_code();
}

int Handshake::unread_bytes() const {
  int bytes = -1;
  system_call(SYS_ioctl, socket_.get(), SIOCOUTQ, &bytes);
  return bytes;
}

int Handshake::send(Hello& hello, int memory) {
  machine::copy_bytes(hello.token, address_.token, sizeof hello.token);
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
  const long sent = system_call(SYS_sendmsg, socket_.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent == -ETOOMANYREFS && memory >= 0) return send(hello, -1);
  return sent < 0 ? static_cast<int>(-sent) : 0;
}

bool Handshake::wait_for_message(Patience& patience) {
  for (;;) {
    pollfd request{socket_.get(), POLLIN, 0};
    timespec nap = patience.next_nap();
    long ready = -EINTR;
    while (ready == -EINTR) ready = system_call(SYS_ppoll, &request, 1, &nap, nullptr, 0);
    hello_taken_ |= ready > 0;
    if (ready != 0) return ready > 0;
    patience.note_nap();
    if (!hello_taken_ && unread_bytes() == 0) {
      hello_taken_ = true;
      patience.note_sign_of_life();
    }
    if (patience.has_run_out()) return false;
  }
}

int Handshake::receive(RawFd (&regions)[Reply::kFdCount], Patience::Mood mood) {
  Patience patience(engine_pid_, mood);
  hello_taken_ |= borrowed_;  // the engine has just answered the injector
  if (hello_taken_) patience.note_sign_of_life();
  for (; wait_for_message(patience); patience.note_sign_of_life()) {
    Reply reply;
    iovec content{&reply, sizeof reply};
    Rights rights{};
    msghdr message{nullptr, 0, &content, 1, &rights, sizeof rights, 0};
    if (system_call(SYS_recvmsg, socket_.get(), &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) <
        static_cast<long>(offsetof(Reply, message))) {
      return ECONNRESET;
    }
    const std::size_t count =
        message.msg_controllen == 0 ? 0 : (rights.header()->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (std::size_t i = 0; i < count && i < Reply::kFdCount; ++i) {
      regions[i].adopt(rights.fds()[i]);
    }
    if (reply.version != kProtocolVersion) return EPROTO;
    has_regions_ |= count == Reply::kFdCount;
    if (reply.error == Reply::kOpenCode) {
      open_code(reply.code);
    } else if (reply.error == Reply::kExpectCode) {
      expect_code(reply.code);
    } else if (reply.error == Reply::kWriteJumps) {
      close_code();
    } else if (reply.error != Reply::kWait) {
      return reply.error <= 0 && !has_regions_ ? EMFILE : reply.error;
    }
  }
  return ETIMEDOUT;
}

bool can_reach_engine(const EngineAddress& address) {
  const RawFd socket(make_socket());
  if (socket.get() < 0) return socket.get() == -EMFILE;  // an exec may free some
  sockaddr_un name;
  const socklen_t size = address.fill(name);
  // The name is taken wherever the engine can be reached.
  return system_call(SYS_bind, socket.get(), &name, size) != 0;
}

}  // namespace utracefs::agent
