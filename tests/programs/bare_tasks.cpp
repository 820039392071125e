// Makes tasks behind libc's back. Each calls work() with its own id, as it sees that.
// link: -Wl,-z,now
#include <dlfcn.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tests/lib/program.h"

PROBED long work(long id) { return program::opaque(id) + 1; }

namespace {

alignas(16) char stack[1 << 18];
char* const kStackTop = stack + sizeof stack;
long rounds = 1;
std::atomic<bool> may_start = true;
std::atomic<pid_t> running;

/// It uses no thread-local storage, as lazy binding would.
int do_rounds(void* /*unused*/) {
  while (!may_start) sched_yield();
  const long id = gettid();
  for (long i = 0; i < rounds; ++i) work(id);
  return 0;
}

pid_t start(int flags, void* storage) {
  running = 1;
  const pid_t id = clone(do_rounds, kStackTop, flags | CLONE_CHILD_CLEARTID, nullptr, nullptr,
                         storage, &running);
  CHECK(id > 0);
  return id;
}

void reap(pid_t child) {
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/// Works beside the task until both are done.
long join(pid_t id, int flags) {
  may_start = true;
  do_rounds(nullptr);
  while ((flags & CLONE_VM) != 0 && running != 0) sched_yield();
  if ((flags & CLONE_THREAD) == 0) reap(id);
  return id;
}

/// The child waits for a byte before its first hit, so only a child that joined at once is traced.
pid_t fork_and_wait(std::string_view how) {
  static int pipe_ends[2];
  if (how == "release") return static_cast<pid_t>(write(pipe_ends[1], "", 1));
  CHECK(pipe(pipe_ends) == 0);
  const auto child = [](void* /*unused*/) {
    char byte = 0;
    CHECK(read(pipe_ends[0], &byte, 1) == 1);
    _exit(do_rounds(nullptr));
    return 0;
  };
  if (how == "fork_on_new_stack") return clone(child, kStackTop, SIGCHLD, nullptr);
  const auto pid = how == "fork_by_number" ? static_cast<pid_t>(syscall(SYS_fork)) : _Fork();
  return pid == 0 ? child(nullptr) : pid;
}

/// Returns -1 if only the kernel can set the thread pointer.
long work_without_storage() {
  constexpr unsigned long kCanWriteBase = 2;
  if ((getauxval(AT_HWCAP2) & kCanWriteBase) == 0) return -1;
  void* const library = dlopen("$ORIGIN/libforeign_storage.so", RTLD_NOW);
  CHECK(library != nullptr);
  const auto call =
      reinterpret_cast<long (*)(long (*)(long), long)>(dlsym(library, "call_without_storage"));
  work(gettid());
  CHECK(call(work, gettid()) == gettid() + 1);
  work(gettid());
  return 0;
}

}  // namespace

int main() {
  constexpr int kThread = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FS | CLONE_FILES;
  constexpr int kProcess = CLONE_VM | SIGCHLD;
  char* const nowhere =
      static_cast<char*>(mmap(nullptr, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  pid_t waiting = 0;
  program::serve([&](std::string_view word, long count) -> long {
    rounds = count;
    const auto run = [](int flags, void* storage) { return join(start(flags, storage), flags); };
    if (word == "process") return run(kProcess, nullptr);
    if (word == "thread") return run(kThread, nullptr);
    if (word == "thread_without_storage") return run(kThread | CLONE_SETTLS, nowhere + (1 << 19));
    if (word == "process_without_storage") return run(kProcess | CLONE_SETTLS, nullptr);
    if (word == "set_thread_pointer") return work_without_storage();
    if (word == "no_gettid") return program::filter_call(SYS_gettid, SECCOMP_RET_ERRNO | EPERM);
    if (word == "prepare") {
      may_start = false;
      return waiting = start(kThread | CLONE_SETTLS, nowhere + (1 << 19));
    }
    if (word == "join") return join(waiting, kThread);
    if (word.starts_with("fork")) return waiting = fork_and_wait(word);
    if (word == "release") {
      fork_and_wait(word);
      reap(waiting);
    } else if (word == "new_pid_namespace") {
      return unshare(CLONE_NEWPID);
    } else if (word == "vfork") {
      rounds = 1;
      for (long i = 0; i < count; ++i) reap(waiting = start(kProcess | CLONE_VFORK, nullptr));
    }
    return waiting;
  });
}
