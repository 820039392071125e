// Reads a pipe of the mount in the ways that a shell cannot.
//   poll FILE          waits with poll(), then prints what one read that may not block gives
//   interrupt FILE     blocks in read(), and on SIGUSR1 checks that it gets EINTR
//   splice FILE COUNT  splices pages until they have held COUNT records, and prints the first
//                      argument of each
//   last FILE          as trace-cmd does at its end: polls, and then splices without blocking
// It prints "ready" on its standard error when the file is open.
// link: -ltraceevent
#include <fcntl.h>
#include <poll.h>

#include <array>
#include <csignal>

extern "C" {
#include <traceevent/kbuffer.h>
}

#include "tests/lib/program.h"

namespace {

std::array<char, 4096> page;

void poll_then_read(int fd) {
  CHECK(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
  CHECK(read(fd, page.data(), page.size()) == -1 && errno == EAGAIN);
  pollfd wanted = {fd, POLLIN, 0};
  CHECK(poll(&wanted, 1, 0) == 0);
  dprintf(STDERR_FILENO, "ready\n");
  CHECK(poll(&wanted, 1, -1) == 1);
  const ssize_t size = read(fd, page.data(), page.size());
  CHECK(size > 0 && write(STDOUT_FILENO, page.data(), size) == size);
}

void read_until_interrupted(int fd) {
  struct sigaction action = {};
  action.sa_handler = [](int) {};
  CHECK(sigaction(SIGUSR1, &action, nullptr) == 0);
  dprintf(STDERR_FILENO, "ready\n");
  CHECK(read(fd, page.data(), page.size()) == -1 && errno == EINTR);
}

void splice_records(int fd, long count) {
  constexpr std::size_t kFirstArgument = 16;
  std::array<int, 2> ends{};
  CHECK(pipe(ends.data()) == 0);
  kbuffer* decoder = kbuffer_alloc(KBUFFER_LSIZE_8, KBUFFER_ENDIAN_LITTLE);
  dprintf(STDERR_FILENO, "ready\n");
  while (count > 0) {
    CHECK(splice(fd, nullptr, ends[1], nullptr, page.size(), 0) == page.size());
    CHECK(read(ends[0], page.data(), page.size()) == page.size());
    CHECK(kbuffer_load_subbuffer(decoder, page.data()) == 0 && kbuffer_missed_events(decoder) == 0);
    for (void* record = kbuffer_read_event(decoder, nullptr); record != nullptr && count-- > 0;
         record = kbuffer_next_event(decoder, nullptr)) {
      long number = 0;
      std::memcpy(&number, static_cast<char*>(record) + kFirstArgument, sizeof number);
      std::printf("%ld\n", number);
    }
    std::fflush(stdout);
  }
}

void splice_last_page(int fd) {
  pollfd wanted = {fd, POLLIN, 0};
  dprintf(STDERR_FILENO, "ready\n");
  CHECK(poll(&wanted, 1, -1) == 1);
  CHECK(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
  splice_records(fd, 1);
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc >= 3);
  const std::string_view way = argv[1];
  const int fd = open(argv[2], O_RDONLY);
  CHECK(fd >= 0);
  if (way == "poll") poll_then_read(fd);
  if (way == "interrupt") read_until_interrupted(fd);
  if (way == "last") splice_last_page(fd);
  if (way == "splice") splice_records(fd, program::argument(argc, argv, 3, 1));
}
