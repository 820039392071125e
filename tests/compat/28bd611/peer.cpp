// Speaks the release's protocol, version 2, far enough to be refused or to refuse.
//
//   peer agent ADDRESS   greets a daemon as a starting agent, and prints the version and the
//   message
//                        of the reply
//   peer daemon          prints its address, and then refuses every caller of another version
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "check.h"

constexpr std::uint32_t kVersion = 2;

struct Hello {
  std::uint32_t version = kVersion;
  std::uint32_t kind = 0;
  char token[32] = {};
  std::int32_t pid = 0;
  std::uint32_t shrink = 0;
  std::uint64_t info = 0;
};

struct Reply {
  std::uint32_t version = kVersion;
  std::int32_t error = EPROTO;
  char message[248] = "the daemon is of another version";
};

/// Binds or connects to the abstract socket that has the first 32 bytes of `name`.
int open_socket(const char* name, int (*call)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{AF_UNIX, {}};
  std::memcpy(address.sun_path + 1, name, 32);
  const int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  CHECK(call(fd, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 33) == 0);
  return fd;
}

void act_as_agent(const char* address) {
  // The release's agent says nothing at all unless the address is NAME:TOKEN:UID:FILTERS.
  int end = 0;
  std::sscanf(address, "%*32c:%*32c:%*u:%*u%n", &end);
  CHECK(end != 0 && address[end] == '\0');

  const int fd = open_socket(address, connect);
  Hello hello;
  std::memcpy(hello.token, address + 33, sizeof hello.token);
  iovec content{&hello, sizeof hello};
  alignas(cmsghdr) char rights[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{nullptr, 0, &content, 1, rights, sizeof rights, 0};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  const int memory = open("/proc/self/mem", O_RDWR);
  std::memcpy(CMSG_DATA(header), &memory, sizeof memory);
  CHECK(sendmsg(fd, &message, 0) == sizeof hello);

  Reply reply{0, 0, ""};
  CHECK(recv(fd, &reply, sizeof reply, 0) >= 8 && reply.error == EPROTO);
  std::printf("%u %.248s\n", reply.version, reply.message);
}

void act_as_daemon() {
  char name[33];
  std::snprintf(name, sizeof name, "utracefs-%023d", getpid());
  const int listener = open_socket(name, bind);
  CHECK(listen(listener, 8) == 0);
  dprintf(1, "%s:%032d:%u:99\n", name, 0, geteuid());
  for (int fd; (fd = accept(listener, nullptr, nullptr)) >= 0; close(fd)) {
    Hello hello;
    if (recv(fd, &hello, sizeof hello, 0) <= 0) continue;
    CHECK(hello.version != kVersion);
    const Reply reply;
    send(fd, &reply, sizeof reply, MSG_NOSIGNAL);
  }
}

int main(int argc, char** argv) { argc == 3 ? act_as_agent(argv[2]) : act_as_daemon(); }
