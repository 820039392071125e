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

  /// Whether a call with that number can be one. It asks nothing of the process.
  static bool may_be(const SystemCall& call);
  /// The transfer that `call` asks for, if it is one that a stop can cut short.
  static std::optional<Transfer> of(pid_t tid, const RemoteMemory& memory, const SystemCall& call);
  /// The transfer that a stopped thread is about to return from with only a part done, if any.
  static std::optional<Transfer> cut_short(pid_t tid, const RemoteMemory& memory,
                                           const ThreadState& state);

  /// A call that moves what follows the first `done` bytes.
  Result<SystemCall> rest(std::uint64_t done, const Place& place) const;
  /// The most bytes that rest() places.
  std::uint64_t room_for_rest() const;
  /// A write to a closed socket raises SIGPIPE only if it has moved nothing. rest() makes a call
  /// that never does, unless the thread's seccomp filter might forbid that call.
  bool rest_may_raise_sigpipe() const { return must_avoid_sigpipe_ && has_own_filter_; }
  /// An errno that a socket reports once, and only to a write that has moved nothing. Or 0.
  int error_to_keep() const { return writes_to_socket_ ? ECONNRESET : 0; }

  /// Laid out as an iovec.
  struct Piece {
    RemoteAddress address;
    std::uint64_t size;
  };

 private:
  std::uint64_t size() const;
  void note_socket_write(pid_t tid);
  /// The call, in a form that raises no SIGPIPE if it needs one.
  SystemCall quiet_call() const;

  SystemCall call_;
  std::vector<Piece> pieces_;
  bool writes_to_socket_ = false;
  bool must_avoid_sigpipe_ = false;
  bool has_own_filter_ = false;
};

}  // namespace utracefs::probes
