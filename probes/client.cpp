#include "probes/client.h"

#include <fmt/core.h>

#include <cstring>

#include "probes/abi/message.h"
#include "probes/base/task.h"
#include "probes/base/text.h"
#include "probes/ptrace/inject.h"

namespace utracefs::probes {
namespace {

using agent::Hello;

class EngineConnection {
 public:
  static Result<EngineConnection> open(const std::string& text) {
    EngineConnection connection;
    if (!connection.address_.parse(text.c_str())) {
      return Error{EPROTO, "the daemon's address is not one that this version understands"};
    }
    connection.socket_.reset(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    if (!connection.socket_) return os_error("socket");
    const timeval patience{std::int64_t{2} * agent::kPatienceSeconds, 0};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
      setsockopt(connection.socket_.get(), SOL_SOCKET, option, &patience, sizeof patience);
    }
    sockaddr_un name{};
    const socklen_t size = connection.address_.fill(name);
    if (connect(connection.socket_.get(), reinterpret_cast<const sockaddr*>(&name), size) != 0) {
      return os_error("cannot reach the daemon, which must run in this network namespace");
    }
    return connection;
  }

  const agent::EngineAddress& address() const { return address_; }

  Result<void> ask(Hello::Kind kind, pid_t pid, std::span<const int> fds = {}) const {
    return ask({.kind = kind, .pid = pid}, fds);
  }

  Result<void> ask(Hello hello, std::span<const int> fds = {}) const {
    std::memcpy(hello.token, address_.token, sizeof hello.token);
    // A refusal may be waiting even if this fails.
    const Result<void> sent = send_message(socket_.get(), &hello, sizeof hello, fds);
    agent::Reply reply;
    do {
      const auto received = receive_message(socket_.get(), &reply, sizeof reply);
      if (sent && !received && received.error().code == EAGAIN) {
        return Error{ETIMEDOUT, "the daemon does not answer"};
      }
      if (!received || received->size == 0) {
        return sent ? Error{ECONNRESET, "the daemon has gone"} : sent.error();
      }
      if (reply.version != agent::kProtocolVersion) {
        return Error{EPROTO, fmt::format("the daemon speaks version {} and this program version "
                                         "{}; mount again with this one",
                                         reply.version, agent::kProtocolVersion)};
      }
    } while (reply.error == agent::Reply::kWait);
    if (reply.error == 0) return {};
    return Error{reply.error, {reply.message, strnlen(reply.message, sizeof reply.message)}};
  }

 private:
  agent::EngineAddress address_{};
  UniqueFd socket_;
};

}  // namespace

Result<void> check_engine(const std::string& address) {
  const auto engine = EngineConnection::open(address);
  if (!engine) return engine.error();
  const auto status = read_file("/proc/self/status");
  if (status && seccomp_filters(*status) > engine->address().filters) {
    return Error{EPERM,
                 "this process has a seccomp filter that the daemon does not have, and that might "
                 "kill the agent; if it will not, write 1 to utracefs/trust_seccomp"};
  }
  return engine->ask(Hello::Kind::kCheck, 0);
}

Result<void> report_untraced(const std::string& address, const agent::Note& note) {
  const auto engine = EngineConnection::open(address);
  if (!engine) return engine.error();
  return engine->ask({.kind = Hello::Kind::kFailed, .note = note});
}

Result<void> attach_process(const std::string& address, pid_t pid, const std::string& agent_path) {
  const auto engine = EngineConnection::open(address);
  if (!engine) return engine.error();
  UTRACEFS_TRY(engine->ask(Hello::Kind::kCheck, pid));
  UTRACEFS_TRY(inject_agent(pid, agent_path, address, [&](UniqueFd socket) {
    const int fds[] = {socket.get()};
    return engine->ask(Hello::Kind::kAdopt, pid, fds);
  }));
  return engine->ask(Hello::Kind::kArm, pid);
}

Result<void> detach_process(const std::string& address, pid_t pid) {
  const auto engine = EngineConnection::open(address);
  if (!engine) return engine.error();
  return engine->ask(Hello::Kind::kDetach, pid);
}

}  // namespace utracefs::probes
