#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "probes/abi/message.h"
#include "probes/base/loop.h"
#include "probes/base/progress_line.h"

namespace utracefs::probes {

/// One agent or client on the socket. Replying to one that has gone does nothing.
class Caller {
 public:
  Caller(Loop& loop, UniqueFd socket);

  pid_t pid() const { return credentials_.pid; }

  void reply(const Result<void>& result, std::span<const int> fds = {});
  /// Sends the descriptors ahead of the reply.
  void send_regions(std::span<const int> fds) const;
  /// For any thread. It keeps the socket open.
  std::function<void(const agent::Reply&)> sender() const;
  /// Says "wait" now and then, until the reply.
  void keep_waiting();

  /// Whether it has hung up, or said more since its Hello.
  bool has_given_up() const;

  /// Called once when it hangs up.
  std::function<void()> on_hangup;
  /// If it ends up untraced, that is still to be counted. An injector tells the user itself.
  bool counts_on_us = true;
  std::optional<WaiterProgress> progress;

 private:
  friend class Listener;

  std::shared_ptr<const UniqueFd> socket_;
  ucred credentials_{};
  bool adopted_ = false;
  bool may_have_left_ = false;
  Timer timer_;
  std::unique_ptr<ReadWatch> watch_;
};

/// The engine's socket. It passes on only what comes from someone with the right to say it.
///
/// Every caller needs the token. One of another user, such as a worker that has dropped its
/// privileges, may only ask to be traced itself.
class Listener {
 public:
  using Handler =
      std::function<void(const std::shared_ptr<Caller>&, const agent::Hello&, UniqueFd)>;

  static Result<std::unique_ptr<Listener>> open(Loop& loop, Handler handler);

  /// The start of the engine's address: NAME:TOKEN:UID.
  const std::string& address() const { return address_; }
  /// Listens to an injected agent on a socket that a client has vouched for.
  void adopt(UniqueFd socket);

 private:
  Listener(Loop& loop, Handler handler);

  void accept_all();
  Caller& add(UniqueFd socket);
  void read(const std::shared_ptr<Caller>& caller);
  Result<void> admit(const Caller& caller, const agent::Hello& hello, std::size_t size) const;
  void drop(Caller& caller);

  Loop& loop_;
  Handler handler_;
  std::string token_;
  std::string address_;
  UniqueFd socket_;
  std::unique_ptr<ReadWatch> watch_;
  Timer backoff_;
  std::unordered_map<Caller*, std::shared_ptr<Caller>> callers_;
};

}  // namespace utracefs::probes
