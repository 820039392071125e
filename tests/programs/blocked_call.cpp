// blocked_call KIND: makes one blocking call, with no retry loop, and checks its result.
//
// It has one thread, which prints "ready" and then sleeps in nothing but that call. A line on its
// input makes a child process end the wait. The kinds named *_timeout end by themselves.

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>
#include <ctime>

#include "tests/lib/program.h"

PROBED long after_the_call(long value) { return program::opaque(value) + 1; }

namespace {

constexpr long kSize = 1 << 20;
constexpr long kTimeoutMilliseconds = 400;
unsigned char sent[kSize];
unsigned char received[kSize];
volatile sig_atomic_t handled = 0;
int ends[2];

long milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

void announce() { dprintf(STDOUT_FILENO, "ready\n"); }

void release_on_request(void (*release)()) {
  if (fork() == 0) {
    char request = 0;
    if (read(STDIN_FILENO, &request, 1) == 1) release();
    _exit(0);
  }
  announce();
}

void send_byte() { CHECK(write(ends[1], "x", 1) == 1); }
void send_signal() { kill(getppid(), SIGUSR1); }
void send_rest() { CHECK(write(ends[1], sent + 100, kSize - 100) == kSize - 100); }
void receive_all() {
  close(ends[1]);
  for (long done = 0, count = 0; done < kSize; done += count) {
    count = read(ends[0], received + done, kSize - done);
    CHECK(count > 0);
  }
  CHECK(std::memcmp(sent, received, kSize) == 0);
}

void write_all(std::string_view kind) {
  iovec pieces[] = {
      {sent, 1000}, {sent + 1000, kSize / 2}, {sent + 1000 + kSize / 2, kSize / 2 - 1000}};
  const msghdr message{nullptr, 0, pieces, 3, nullptr, 0, 0};
  release_on_request(receive_all);
  if (kind == "pipe_write") CHECK(write(ends[1], sent, kSize) == kSize);
  if (kind == "pipe_writev") CHECK(writev(ends[1], pieces, 3) == kSize);
  if (kind == "socket_sendmsg") CHECK(sendmsg(ends[1], &message, 0) == kSize);
  if (kind == "socket_sendfile") {
    const int file = memfd_create("content", 0);
    CHECK(pwrite(file, sent, kSize, 0) == kSize);
    CHECK(sendfile(ends[1], file, nullptr, kSize) == kSize);
  }
}

void wait_in_epoll(int timeout) {
  const int poller = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event) == 0);
  timeout < 0 ? release_on_request(send_byte) : announce();
  CHECK(epoll_wait(poller, &event, 1, timeout) == (timeout < 0 ? 1 : 0));
}

void wait_for_signal(const timespec* timeout) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  sigprocmask(SIG_BLOCK, &wanted, nullptr);
  timeout == nullptr ? release_on_request(send_signal) : announce();
  const int result = sigtimedwait(&wanted, nullptr, timeout);
  CHECK(timeout == nullptr ? result == SIGUSR1 : result == -1 && errno == EAGAIN);
}

void sleep_until_signal() {
  struct sigaction action{};
  action.sa_handler = [](int) { handled = 1; };
  sigaction(SIGUSR1, &action, nullptr);
  release_on_request(send_signal);
  const timespec hour{3600, 0};
  CHECK(nanosleep(&hour, nullptr) == -1 && errno == EINTR && handled == 1);
}

void block(std::string_view kind) {
  const timespec timeout{0, kTimeoutMilliseconds * 1'000'000};
  if (kind == "read" || kind == "socket_read") {
    const timeval hour{3600, 0};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour);
    release_on_request(send_byte);
    CHECK(read(ends[0], received, kSize) == 1);
  } else if (kind == "socket_waitall") {
    CHECK(write(ends[1], sent, 100) == 100);
    release_on_request(send_rest);
    CHECK(recv(ends[0], received, kSize, MSG_WAITALL) == kSize);
    CHECK(std::memcmp(sent, received, kSize) == 0);
  } else if (kind.starts_with("epoll")) {
    wait_in_epoll(kind == "epoll" ? -1 : kTimeoutMilliseconds);
  } else if (kind.starts_with("sigtimedwait")) {
    wait_for_signal(kind == "sigtimedwait" ? nullptr : &timeout);
  } else if (kind.ends_with("nanosleep")) {
    CHECK(kind == "nanosleep" ||
          program::filter_call(SYS_restart_syscall, SECCOMP_RET_KILL_PROCESS) == 0);
    sleep_until_signal();
  } else {
    CHECK(kind.starts_with("pipe_write") || kind.starts_with("socket_send"));
    write_all(kind);
  }
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const std::string_view kind = argv[1];
  for (long i = 0; i < kSize; ++i) sent[i] = static_cast<unsigned char>(i ^ i >> 8 ^ i >> 16);
  CHECK((kind.starts_with("socket") ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0);

  const long start = milliseconds();
  block(kind);
  CHECK(!kind.ends_with("_timeout") || milliseconds() - start >= kTimeoutMilliseconds);
  CHECK(after_the_call(41) == 42);
  for (int status = 0; wait(&status) > 0;) CHECK(status == 0);
}
