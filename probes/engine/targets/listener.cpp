#include "probes/engine/targets/listener.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/random.h>

#include <algorithm>

namespace utracefs::probes {
namespace {

constexpr std::chrono::seconds kAgentPatience{agent::kPatienceSeconds};
/// Past so many connections, those of other users are turned away.
constexpr std::size_t kCrowd = 512;

Result<std::string> random_text(std::size_t size) {
  std::string text(size, '\0');
  if (getrandom(text.data(), size, 0) != static_cast<ssize_t>(size)) return os_error("getrandom");
  for (char& c : text) c = "0123456789abcdef"[c & 0xf];
  return text;
}

bool is_owner(uid_t uid) { return uid == geteuid() || uid == 0; }

}  // namespace

Caller::Caller(Loop& loop, UniqueFd socket)
    : socket_(std::make_shared<UniqueFd>(std::move(socket))), timer_(loop) {
  socklen_t size = sizeof credentials_;
  if (getsockopt(socket_->get(), SOL_SOCKET, SO_PEERCRED, &credentials_, &size) != 0) {
    credentials_ = {0, ~0U, ~0U};
  }
}

void Caller::reply(const Result<void>& result, std::span<const int> fds) {
  timer_.cancel();
  agent::Reply reply;
  if (!result) {
    reply.error = result.error().code;
    result.error().message.copy(reply.message, sizeof reply.message - 1);
  }
  static_cast<void>(send_message(socket_->get(), &reply, sizeof reply, fds));
}

void Caller::send_regions(std::span<const int> fds) const {
  agent::Reply reply;
  reply.error = agent::Reply::kMapRegions;
  static_cast<void>(send_message(socket_->get(), &reply, sizeof reply, fds));
}

std::function<void(const agent::Reply&)> Caller::sender() const {
  return [socket = socket_](const agent::Reply& reply) {
    static_cast<void>(send_message(socket->get(), &reply, sizeof reply, {}));
  };
}

void Caller::keep_waiting() {
  timer_.start(kAgentPatience / 5, [this] {
    reply(Error{agent::Reply::kWait, ""});
    keep_waiting();
  });
}

bool Caller::has_given_up() const {
  char byte = 0;
  return may_have_left_ || recv(socket_->get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

Listener::Listener(Loop& loop, Handler handler)
    : loop_(loop), handler_(std::move(handler)), backoff_(loop) {}

Result<std::unique_ptr<Listener>> Listener::open(Loop& loop, Handler handler) {
  constexpr std::string_view kPrefix = "utracefs-";
  const auto name = random_text(agent::EngineAddress::kPartSize - kPrefix.size());
  const auto token = random_text(agent::EngineAddress::kPartSize);
  if (!name || !token) return name ? token.error() : name.error();

  std::unique_ptr<Listener> listener(new Listener(loop, std::move(handler)));
  listener->token_ = *token;
  listener->address_ = fmt::format("{}{}:{}:{}", kPrefix, *name, *token, geteuid());
  agent::EngineAddress address{};
  address.parse((listener->address_ + ":0").c_str());
  sockaddr_un socket_name{};
  const socklen_t size = address.fill(socket_name);
  listener->socket_.reset(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int fd = listener->socket_.get();
  if (fd < 0 || bind(fd, reinterpret_cast<const sockaddr*>(&socket_name), size) != 0 ||
      listen(fd, SOMAXCONN) != 0) {
    return os_error("cannot listen for agents");
  }
  listener->accept_all();
  return listener;
}

void Listener::accept_all() {
  if (!watch_) watch_ = std::make_unique<ReadWatch>(loop_, socket_.get(), [this] { accept_all(); });
  UniqueFd socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && (errno == EMFILE || errno == ENFILE)) {
    watch_.reset();
    backoff_.start(std::chrono::milliseconds(100), [this] { accept_all(); });
  }
  if (!socket) return;
  Caller& caller = add(std::move(socket));
  if (!is_owner(caller.credentials_.uid) && callers_.size() > kCrowd) {
    drop(caller);
    return;
  }
  caller.timer_.start(kAgentPatience, [this, &caller] { drop(caller); });
  read(std::shared_ptr(callers_.at(&caller)));  // an agent speaks at once
}

void Listener::adopt(UniqueFd socket) {
  fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  add(std::move(socket)).adopted_ = true;
}

Caller& Listener::add(UniqueFd socket) {
  auto caller = std::make_shared<Caller>(loop_, std::move(socket));
  caller->watch_ = std::make_unique<ReadWatch>(
      loop_, caller->socket_->get(),
      [this, key = caller.get()] { read(std::shared_ptr(callers_.at(key))); });
  return *callers_.emplace(caller.get(), caller).first->second;
}

void Listener::read(const std::shared_ptr<Caller>& caller) {
  agent::Hello hello;
  auto received = receive_message(caller->socket_->get(), &hello, sizeof hello);
  // A caller that has left an answer unread causes this once, ahead of what it has still sent.
  if (!received && received.error().code == ECONNRESET) {
    received = receive_message(caller->socket_->get(), &hello, sizeof hello);
  }
  if (!received && received.error().code == EAGAIN) return;
  if (!received || received->size == 0) {
    drop(*caller);
    return;
  }
  if (const auto admitted = admit(*caller, hello, received->size); !admitted) {
    caller->reply(admitted);
    drop(*caller);
    return;
  }
  caller->may_have_left_ |= hello.kind == agent::Hello::Kind::kFailed;
  caller->keep_waiting();
  handler_(caller, hello, received->fds.empty() ? UniqueFd() : std::move(received->fds.front()));
}

Result<void> Listener::admit(const Caller& caller, const agent::Hello& hello,
                             std::size_t size) const {
  using enum agent::Hello::Kind;
  if (size != sizeof hello || hello.version != agent::kProtocolVersion) {
    return Error{EPROTO, "the daemon is of another version"};
  }
  int difference = 0;  // in a time that does not tell where
  for (std::size_t i = 0; i < sizeof hello.token; ++i) difference |= hello.token[i] ^ token_[i];
  const bool about_itself = hello.kind == kStart || hello.kind == kFork || hello.kind == kFailed ||
                            (hello.kind == kAttach && caller.adopted_);
  if (difference != 0 || (!about_itself && !is_owner(caller.credentials_.uid))) {
    return Error{EACCES, "only the user who mounted it may use this daemon"};
  }
  if (about_itself && caller.pid() <= 0) {
    return Error{ESRCH, "the process is outside the daemon's pid namespace"};
  }
  return {};
}

void Listener::drop(Caller& caller) {
  const std::shared_ptr<Caller> keep = std::move(callers_.at(&caller));
  callers_.erase(&caller);
  caller.may_have_left_ = true;
  caller.watch_.reset();
  caller.timer_.cancel();
  if (const auto on_hangup = std::exchange(caller.on_hangup, nullptr)) on_hangup();
}

}  // namespace utracefs::probes
