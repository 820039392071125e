#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <span>

#include "probes/arch/thread.h"
#include "probes/base/remote_memory.h"

/// Calls that move all of their bytes unless a signal comes, or a ptrace stop: blocking writes to
/// pipes, sockets and terminals, reads with MSG_WAITALL, and reads of zeros or random bytes.
namespace utracefs::probes {

class Transfer {
 public:
  /// Copies bytes into the target, and gives their address.
  using Place = std::function<Result<RemoteAddress>(std::span<const std::uint8_t>)>;

  /// The transfer that `call` asks for, if it is one that a stop can cut short.
  static std::optional<Transfer> of(pid_t tid, const RemoteMemory& memory, const SystemCall& call);
  /// The transfer that a stopped thread is about to return from with only a part done, if any.
  static std::optional<Transfer> cut_short(pid_t tid, const RemoteMemory& memory,
                                           const ThreadState& state);

  /// A call that moves what follows the first `done` bytes.
  Result<SystemCall> rest(std::uint64_t done, const Place& place) const;

  /// Laid out as an iovec.
  struct Piece {
    RemoteAddress address;
    std::uint64_t size;
  };

 private:
  std::uint64_t size() const;

  SystemCall call_;
  std::vector<Piece> pieces_;
};

}  // namespace utracefs::probes
