#pragma once

#include <span>
#include <vector>

#include "probes/abi/protocol.h"
#include "probes/base/result.h"
#include "probes/base/unique_fd.h"

/// Messages with descriptors, on a SOCK_SEQPACKET socket.
namespace utracefs::probes {

Result<void> send_message(int socket, const void* message, std::size_t size,
                          std::span<const int> fds);

struct Received {
  std::size_t size = 0;  ///< 0 at the end of the stream.
  std::vector<UniqueFd> fds;
};
Result<Received> receive_message(int socket, void* message, std::size_t size);

}  // namespace utracefs::probes
