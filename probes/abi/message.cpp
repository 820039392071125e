#include "probes/abi/message.h"

#include <cstring>

namespace utracefs::probes {
namespace {

struct FdBuffer {
  alignas(cmsghdr) char bytes[CMSG_SPACE(agent::Reply::kFdCount * sizeof(int))] = {};
};

}  // namespace

Result<void> send_message(int socket, const void* message, std::size_t size,
                          std::span<const int> fds) {
  iovec content{const_cast<void*>(message), size};
  msghdr header{nullptr, 0, &content, 1, nullptr, 0, 0};
  FdBuffer buffer;
  if (!fds.empty()) {
    header.msg_control = buffer.bytes;
    header.msg_controllen = CMSG_SPACE(fds.size_bytes());
    auto* rights = reinterpret_cast<cmsghdr*>(buffer.bytes);
    rights->cmsg_len = CMSG_LEN(fds.size_bytes());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
  }
  if (TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0) return os_error("sendmsg");
  return {};
}

Result<Received> receive_message(int socket, void* message, std::size_t size) {
  iovec content{message, size};
  FdBuffer buffer;
  msghdr header{nullptr, 0, &content, 1, buffer.bytes, sizeof buffer.bytes, 0};
  const ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
  if (got < 0) return os_error("recvmsg");
  Received received{static_cast<std::size_t>(got), {}};
  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= rights->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
      received.fds.emplace_back(fd);
    }
  }
  return received;
}

}  // namespace utracefs::probes
