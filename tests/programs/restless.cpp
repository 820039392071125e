// restless KIND: keeps doing one thing, and checks it, until SIGTERM. Kinds:
//   threads  starts short-lived threads, which move `progress`; prints its address first
//   sharer   has a child in the same memory, which does that
//   exec     runs itself again, with several threads alive
//   stream   writes large blocks to a pipe that a child drains
//   vfork    waits for a vfork child, which waits for a line of input
//   forks    forks on another thread, and each child loads a library
//   orphan   ends its first thread, and lives on in another

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>

#include "tests/lib/program.h"

namespace {

std::atomic<long> progress;
char block[1 << 18];

bool is_ending() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGTERM) == 1;
}

pthread_t start(void* (*body)(void*)) {
  pthread_t thread{};
  // It fails so while another thread is in exec.
  for (int error = 0; (error = pthread_create(&thread, nullptr, body, nullptr)) != 0;) {
    CHECK(error == EAGAIN);
  }
  return thread;
}

void* work(void* /*unused*/) {
  for (int i = 0; i < 2000; ++i) ++progress;
  return nullptr;
}

void* start_workers(void* /*unused*/) {
  while (!is_ending()) pthread_join(start(work), nullptr);
  _exit(0);
}

/// Whether a mapping of the agent's file is one that the loader has not finished with.
bool has_half_an_agent() {
  char line[512];
  FILE* const maps = std::fopen("/proc/self/maps", "r");
  while (std::fgets(line, sizeof line, maps) != nullptr) {
    line[std::strcspn(line, "\n")] = '\0';
    if (std::strstr(line, "utracefs-agent") == nullptr) continue;
    return dlopen(std::strchr(line, '/'), RTLD_NOW | RTLD_NOLOAD) == nullptr;
  }
  return false;
}

void* fork_loaders(void* /*unused*/) {
  for (;;) {
    const pid_t child = fork();
    if (child == 0)
      _exit(dlopen("libanl.so.1", RTLD_NOW) != nullptr && !has_half_an_agent() ? 0 : 1);
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
  }
}

void stream() {
  int ends[2];
  CHECK(pipe(ends) == 0);
  if (fork() == 0) {
    close(ends[1]);
    while (read(ends[0], block, sizeof block) > 0) {
    }
    _exit(0);
  }
  while (!is_ending()) {
    CHECK(write(ends[1], block, sizeof block) == sizeof block);
    for (int i = 0; i < 2000; ++i) ++progress;
  }
}

void wait_for_vfork_child() {
  if (vfork() == 0) {  // NOLINT(bugprone-unsafe-functions)
    _exit(read(STDIN_FILENO, block, 1) == 1 ? 0 : 1);
  }
  int status = 0;
  CHECK(wait(&status) > 0 && status == 0);
}

void share_memory_with_child(const sigset_t& ending) {
  const auto count = [](void*) -> int {
    for (prctl(PR_SET_PDEATHSIG, SIGKILL);;) ++progress;
  };
  CHECK(clone(count, block + sizeof block, CLONE_VM | SIGCHLD, nullptr) > 0);
  CHECK(sigwaitinfo(&ending, nullptr) == SIGTERM);
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc >= 2);
  const std::string_view kind = argv[1];
  sigset_t ending;
  sigemptyset(&ending);
  sigaddset(&ending, SIGTERM);
  sigprocmask(SIG_BLOCK, &ending, nullptr);
  if (kind == "threads" || kind == "sharer")
    dprintf(STDOUT_FILENO, "%p\n", static_cast<void*>(&progress));
  if (argc == 2) dprintf(STDOUT_FILENO, "ready\n");

  if (kind == "stream") {
    stream();
  } else if (kind == "sharer") {
    share_memory_with_child(ending);
  } else if (kind == "forks") {
    for (int i = 0; i < 3; ++i) start(fork_loaders);
    while (!is_ending()) usleep(1000);
    _exit(0);
  } else if (kind == "vfork") {
    wait_for_vfork_child();
  } else {
    start(start_workers);
    if (kind == "orphan") pthread_exit(nullptr);
    start(start_workers);
    if (kind == "exec" && !is_ending()) execl(argv[0], argv[0], "exec", "again", nullptr);
    start_workers(nullptr);
  }
}
