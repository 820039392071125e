// spawner [PROGRAM]: starts children while two threads keep calling background().
//
// On "fork N", "vfork N", "spawn N" or "exec N" it starts N children that way, one after another.
// Each calls in_child() with its own pid. "other N" spawns PROGRAM, which must exit with status 0.

#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

#include "tests/lib/program.h"

PROBED long background(long number) {
  static volatile long offset = 5;
  return number + offset;
}

PROBED int in_child(long pid) {
  static volatile long none = 0;
  return pid > none ? 0 : 1;
}

namespace {

char child_flag[] = "--child";

void* keep_calling(void* /*unused*/) {
  for (long i = 0;; ++i) {
    CHECK(background(i) == i + 5);
    if (i % 64 == 0) usleep(100);
  }
}

pid_t start_child(std::string_view how, char* program) {
  char* const arguments[] = {program, child_flag, nullptr};
  pid_t child = 0;
  if (how == "spawn" || how == "other") {
    CHECK(posix_spawn(&child, program, nullptr, nullptr, arguments, environ) == 0);
    return child;
  }
  child = how == "vfork" ? vfork() : fork();  // NOLINT(bugprone-unsafe-functions)
  if (child != 0) return child;
  if (how != "exec") _exit(in_child(getpid()));
  execv(program, arguments);
  _exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2 && std::strcmp(argv[1], child_flag) == 0) return in_child(getpid());
  for (int i = 0; i < 2; ++i) {
    pthread_t thread{};
    CHECK(pthread_create(&thread, nullptr, keep_calling, nullptr) == 0);
  }
  program::serve([&](std::string_view how, long count) {
    for (long i = 0; i < count; ++i) {
      const pid_t child = start_child(how, argv[how == "other" ? argc - 1 : 0]);
      int status = -1;
      CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    return count;
  });
}
