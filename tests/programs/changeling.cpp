// Changes its own circumstances on request, as servers and sandboxes do; see kCommands.

#include <dirent.h>
#include <grp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstddef>

#include "tests/lib/program.h"

PROBED long step(long number) {
  static volatile long factor = 3;
  return number * factor;
}

namespace {

constexpr uid_t kNobody = 65534;

long handle(std::string_view word, long number);

long call(long count) {
  for (long i = 0; i < count; ++i) CHECK(step(i) == 3 * i);
  return count;
}

/// Gives the pid of a child that has made `count` calls.
long call_in_child(long count) {
  const pid_t child = fork();
  if (child == 0) _exit(call(count) == count ? 0 : 1);
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  return child;
}

long count_entries(const char* path) {
  DIR* const directory = opendir(path);
  CHECK(directory != nullptr);
  long count = 0;
  while (readdir(directory) != nullptr) ++count;
  closedir(directory);
  return count;
}

long drop_privileges(long /*unused*/) {
  return setgroups(0, nullptr) | setgid(kNobody) | setuid(kNobody);
}

/// The grandchild answers, and serves from then on.
long daemonize(long /*unused*/) {
  if (fork() != 0) _exit(0);
  CHECK(setsid() > 0);
  if (fork() != 0) _exit(0);
  return getpid();
}

/// The new thread's greeting is the answer.
long end_first_thread(long /*unused*/) {
  pthread_t thread{};
  const auto take_over = [](void*) -> void* {
    program::serve(handle);
    return nullptr;
  };
  CHECK(pthread_create(&thread, nullptr, take_over, nullptr) == 0);
  pthread_exit(nullptr);
}

long count_changed_signals(long /*unused*/) {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, nullptr, &mask);
  long count = 0;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    count += sigismember(&mask, signal) == 1 ? 1 : 0;
    count += action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN ? 1 : 0;
  }
  return count;
}

constexpr struct {
  std::string_view word;
  long (*run)(long number);
} kCommands[] = {
    {"call", call},
    {"fork", call_in_child},
    {"descriptors", [](long) { return count_entries("/proc/thread-self/fd"); }},
    {"threads", [](long) { return count_entries("/proc/self/task"); }},
    {"signals", count_changed_signals},
    {"closefrom", [](long) -> long { return close_range(3, ~0U, 0); }},
    {"chroot", [](long) -> long { return chroot("jail") | chdir("/"); }},
    {"setuid", drop_privileges},
    {"unshare_user", [](long) -> long { return unshare(CLONE_NEWUSER); }},
    {"unshare_mounts", [](long) -> long { return unshare(CLONE_NEWNS); }},
    {"unshare_network", [](long) -> long { return unshare(CLONE_NEWNET); }},
    {"unshare_pids", [](long) -> long { return unshare(CLONE_NEWPID); }},
    {"daemonize", daemonize},
    {"pthread_exit", end_first_thread},
    {"die_on", [](long number) { return program::filter_call(number, SECCOMP_RET_KILL_PROCESS); }},
    {"fail_on",
     [](long number) { return program::filter_call(number, SECCOMP_RET_ERRNO | EPERM); }},
};

long handle(std::string_view word, long number) {
  for (const auto& command : kCommands) {
    if (command.word == word) return command.run(number);
  }
  _exit(2);
}

}  // namespace

int main() { program::serve(handle); }
