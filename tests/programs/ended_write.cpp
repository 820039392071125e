// ended_write KIND: a second thread blocks in a large write that nobody reads. The first prints
// "ready", and on a line of input ends that write and checks how it ended:
//   signal  by a handler with SA_RESTART, so it returns a short count
//   cancel  by pthread_cancel, so the thread's destructors run
//   close   it has ended, since the test shut descriptor 100 down: with a short count, and no
//   SIGPIPE

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include <atomic>
#include <csignal>

#include "tests/lib/program.h"

namespace {

char block[4 << 20];
int ends[2];
std::atomic<bool> has_unwound = false;

void* write_block(void* /*unused*/) {
  const struct Guard {
    ~Guard() { has_unwound = true; }
  } guard;
  const ssize_t count = write(ends[1], block, sizeof block);
  pthread_testcancel();
  CHECK(count > 0 && count < static_cast<ssize_t>(sizeof block));
  return nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  alarm(30);
  const std::string_view kind = argv[1];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup2(ends[0], 100) == 100);
  CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR && signal(SIGUSR1, [](int) {}) != SIG_ERR);
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, write_block, nullptr) == 0);
  pollfd arrival{ends[0], POLLIN, 0};
  char byte = 0;
  CHECK(poll(&arrival, 1, -1) == 1 && write(STDOUT_FILENO, "ready\n", 6) == 6);
  CHECK(read(STDIN_FILENO, &byte, 1) == 1 && (kind == "close" || !has_unwound));

  if (kind == "signal") CHECK(pthread_kill(thread, SIGUSR1) == 0);
  if (kind == "cancel") CHECK(pthread_cancel(thread) == 0);
  CHECK(pthread_join(thread, nullptr) == 0 && has_unwound);
}
