#pragma once

#include "probes/agent/patience.h"
#include "probes/agent/process.h"
#include "probes/libc/raw_file.h"

#pragma GCC visibility push(hidden)

namespace utracefs::agent {

using libc::RawFd;

/// The agent's side of protocol.h. Results of type int are 0 or an errno.
class Handshake {
 public:
  /// With a `socket` of -1, it makes its own, which is still to be connected.
  Handshake(const EngineAddress& address, int socket);
  /// Lets a new program go on, once no batch counts on its waiting.
  ~Handshake();
  Handshake(const Handshake&) = delete;
  Handshake& operator=(const Handshake&) = delete;

  int connect();
  /// `memory`, unless it is negative, goes with it.
  int send_hello(Hello::Kind kind, Hello::Help help, int memory);
  /// Says why the process runs untraced.
  int send_failure(Obstacle obstacle);
  /// The same after a hello. The engine may be patching a process that it takes to be waiting.
  void give_up(Obstacle obstacle);
  /// Waits for the engine's answer. After Reply::kMapRegions, call it again.
  int receive(RawFd (&regions)[Reply::kFdCount], Patience::Mood mood);

 private:
  int send(Hello& hello, int memory);
  int unread_bytes() const;
  bool wait_for_message(Patience& patience);

  const EngineAddress& address_;
  RawFd socket_;
  std::uint32_t engine_pid_ = 0;
  bool hello_taken_ = false;
  bool has_regions_ = false;
  bool borrowed_;  ///< An injector has made the socket, and has borrowed the thread.
};

/// Whether the engine's socket is in this network namespace. It does not wake the engine.
bool can_reach_engine(const EngineAddress& address);

}  // namespace utracefs::agent

#pragma GCC visibility pop
