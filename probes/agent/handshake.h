#pragma once

#include "probes/agent/process.h"

#pragma GCC visibility push(hidden)

/// The agent's side of protocol.h. Results of type int are 0 or an errno.
namespace utracefs::agent {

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

/// Bounds how long each of the calls below may wait.
void limit_waits(int socket);
int connect_to_engine(int socket, const EngineAddress& engine_address);
/// `memory`, unless it is negative, goes with it.
int send_hello(int socket, const EngineAddress& engine_address, Hello::Kind kind, int memory);
int receive_regions(int socket, RawFd (&regions)[Reply::kFdCount]);

}  // namespace utracefs::agent

#pragma GCC visibility pop
