// Makes calls whose numbers, nesting and times are known.
//
//   known_calls STATUS   does all of it once, writes nap's times to ./nap-times, and exits
//   known_calls          serves: "work N", "fork N" and "nap N"; "split" leaves a child that
//                        calls leaf once for each SIGUSR1

#include <pthread.h>
#include <sys/wait.h>

#include <csignal>
#include <ctime>

#include "tests/lib/program.h"

namespace {

long now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

PROBED long leaf(long n) { return program::opaque(n) * 2; }

PROBED long middle() {
  long sum = 0;
  for (long n = 1; n <= 5; ++n) sum += leaf(n);
  return sum;
}

PROBED long outer() {
  long sum = 0;
  for (int round = 0; round < 4; ++round) sum += middle();
  return sum;
}

/// Returns how long it took by its own clock, which is no more than a tracer can find.
PROBED long nap(long milliseconds) {
  const long start = now();
  const timespec time = {0, milliseconds * 1'000'000};
  CHECK(nanosleep(&time, nullptr) == 0);
  return now() - start;
}

PROBED long rest(long milliseconds) { return program::opaque(nap(milliseconds)); }

PROBED long descend(long levels) {
  return levels == 1 ? nap(10) : program::opaque(descend(levels - 1));
}

PROBED void thrower() { throw 7; }

PROBED void catcher() {
  try {
    thrower();
  } catch (int) {
    const timespec time = {0, 10'000'000};
    CHECK(nanosleep(&time, nullptr) == 0);
  }
}

PROBED long say(const char* text) { return static_cast<long>(std::strlen(text)); }

PROBED void* in_thread(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "a\n[1] \"b\"");
  return reinterpret_cast<void*>(program::opaque(leaf(1000)));
}

namespace shapes {

template <typename T>
struct Box {
  [[gnu::noipa]] long area(T side, const char* /*unit*/) const { return side * side; }
  [[gnu::noipa]] long operator&(const Box& /*other*/) { return program::opaque(3L); }
};

}  // namespace shapes

[[gnu::noipa]] long hostile() asm("\"</text><script>alert(1)</script>]]> a;b&c\"");
long hostile() { return program::opaque(5L); }

namespace {

[[gnu::always_inline]] inline void do_everything() {
  for (int round = 0; round < 3; ++round) CHECK(outer() == 120);

  const long start = now();
  const long inside = rest(20);
  const long outside = now() - start;
  FILE* times = std::fopen("nap-times", "w");
  CHECK(times != nullptr && std::fprintf(times, "%ld %ld\n", inside, outside) > 0);
  CHECK(std::fclose(times) == 0);

  descend(4);
  catcher();
  shapes::Box<int> box;
  CHECK(box.area(6, "m") + (box & box) + hostile() == 44);
  say("plain");
  say("caf\xc3\xa9 \"x\" y=1\n => forged\x1b[2J\\");
  say("plain");

  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, in_thread, nullptr) == 0);
  CHECK(pthread_join(thread, nullptr) == 0);
}

[[noreturn]] void answer_signals(const sigset_t& wanted) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int signal = 0; sigwait(&wanted, &signal) == 0;) dprintf(STDOUT_FILENO, "%ld\n", leaf(500));
  _exit(1);
}

long serve_one(std::string_view word, long number) {
  if (word == "nap") return rest(number);
  if (word == "split") {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, nullptr);
    const pid_t child = fork();
    if (child == 0) answer_signals(wanted);
    return child;
  }
  const pid_t child = word == "fork" ? fork() : 0;
  if (child != 0) {
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return child;
  }
  for (long round = 0; round < number; ++round) CHECK(middle() == 30);
  if (word == "fork") _exit(0);
  return number;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 1) {
    program::serve(serve_one);
    return 0;
  }
  do_everything();
  return static_cast<int>(program::argument(argc, argv, 1, 0));
}
